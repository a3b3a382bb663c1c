import io
import json

import pytest

from app.cli.main import main
from tests.support.terminal import Terminal, environment_for, found_by_clients


@pytest.fixture
def api(api):
    with found_by_clients(api):
        yield api


@pytest.fixture
def cli(settings):
    return Terminal(settings.home)


@pytest.fixture
def typed(api, settings, monkeypatch, capsys, tmp_path):
    """Like `cli`, but in this process, which saves starting one for each command."""
    for name, value in environment_for(settings.home).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    def command(*arguments, exits=0, given="", at_terminal=False):
        monkeypatch.setattr("sys.argv", ["dawnrun", *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        monkeypatch.setattr("sys.stdin.isatty", lambda: at_terminal)
        with pytest.raises(SystemExit) as ended:
            main()
        said = capsys.readouterr()
        assert ended.value.code == exits, said.out + said.err
        return json.loads(said.out) if "--json" in arguments else said.out + said.err

    return command
