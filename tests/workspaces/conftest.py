import os

import pytest

from tests.support.repositories import make_repository


@pytest.fixture(autouse=True)
def no_user_configuration(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "my project")
