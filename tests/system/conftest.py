from contextlib import closing

import pytest

from app.system.sandbox.network.gateway import Gateway
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.toolchains import toolchain_paths


@pytest.fixture
def sandbox(tmp_path_factory):
    """Makes a sandbox that has a home folder, a gateway and this Python, and whatever else it is given."""
    home = tmp_path_factory.mktemp("own-home")

    def sandbox(home=home, shown=(), **rules):
        shown = (*shown, *toolchain_paths({}))
        return Sandbox(home=home, home_seen_at=home, gateway=gateway, shown=shown, **rules)

    with closing(Gateway()) as gateway:
        yield sandbox
