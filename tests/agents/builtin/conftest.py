import os
from dataclasses import replace

import pytest

from app.system.settings import Settings
from tests.support.model.server import ModelServer
from tests.support.watcher import launch_in, open_agent


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def launch(tmp_path):
    return launch_in(tmp_path)


@pytest.fixture
def converse(tmp_path, model, launch, monkeypatch, forked_builtin):
    """Starts the real agent through the real runner. Keywords change the launch."""
    for name in [name for name in os.environ if name.startswith("DAWNRUN_")]:
        monkeypatch.delenv(name)

    def converse(watcher, settings=None, **changes):
        usual = {"model": "m1", "model_url": f"{model.url}/v1", "model_key": "the-model-key"}
        settings = Settings(home=tmp_path, **usual | (settings or {}))
        return open_agent("builtin", settings, replace(launch, **changes), watcher)

    return converse
