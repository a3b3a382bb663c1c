import os
from pathlib import Path

import pytest

from app.core.problems import Invalid
from app.system.settings import load_settings, save_settings, without_settings

CONFIG = '# Mine\nmodel = "café"\nmax_parallel_runs = 2\n\n[agents.mine]\ncommand = ["my-agent", "--acp"]\n'


@pytest.fixture
def config(clean_machine, tmp_path):
    return tmp_path / "config.toml"


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG,
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("model", "Model").replace("= 2", '= "2"').replace("café", " café "),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(config, saved):
    config.write_bytes(saved.encode())

    settings = load_settings(config.parent)

    assert (settings.model, settings.max_parallel_runs) == ("café", 2)
    assert settings.agents["mine"].command == ["my-agent", "--acp"]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CONFIG.encode("utf-16"), "UTF-8"),
        (b"model = gpt", "line 1"),
        (b"modle = 'gpt'", "`modle`"),
        (b"_env_prefix = 'OTHER_'", "`_env_prefix`"),
        (b"model = 'a'\nMODEL = 'b'", "twice"),
        (b"max_parallel_runs = true", "Give a number"),
        (b"github_poll_seconds = ''", "`github_poll_seconds`"),
        (b"model_url = 'localhost/v1'", "http://"),
        (b"home = '/elsewhere'", "DAWNRUN_HOME"),
        (b"[agents.mine]\ncommand = 'my-agent --acp'", "`agents.mine.command`"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_cause(config, saved, cause):
    config.write_bytes(saved)

    with pytest.raises(Invalid, match=cause) as refusal:
        load_settings(config.parent)
    assert str(config) in str(refusal.value)


def test_a_variable_overrides_the_file_and_is_named_when_it_is_wrong(config, monkeypatch):
    config.write_text(CONFIG, encoding="utf-8")
    monkeypatch.setenv("DAWNRUN_HOME", str(config.parent))
    monkeypatch.setenv("DAWNRUN_MODEL", "")
    monkeypatch.setenv("DAWNRUN_MAX_PARALLEL_RUNS", "7")
    monkeypatch.setenv("DAWNRUN_PLUGIN_LOCATIONS", f"/a{os.pathsep}/b")

    settings = load_settings()

    assert (settings.model, settings.max_parallel_runs) == ("café", 7)
    assert settings.plugin_locations == [Path("/a"), Path("/b")]
    monkeypatch.setenv("DAWNRUN_MAX_PARALLEL_RUNS", "many")
    with pytest.raises(Invalid, match="DAWNRUN_MAX_PARALLEL_RUNS"):
        load_settings()


def test_agents_in_a_variable_join_those_in_the_file(config, monkeypatch):
    config.write_text(CONFIG, encoding="utf-8")
    monkeypatch.setenv("DAWNRUN_AGENTS", '{"other": {"command": ["other"]}}')

    assert list(load_settings(config.parent).agents) == ["mine", "other"]
    monkeypatch.setenv("DAWNRUN_AGENTS", "other")
    with pytest.raises(Invalid, match=r"DAWNRUN_AGENTS.*as JSON"):
        load_settings(config.parent)


def test_saving_keeps_comments_and_tables_and_a_refused_change_keeps_the_file(config):
    config.write_text(CONFIG, encoding="utf-8")

    settings = save_settings(config.parent, {"model": None, "model_key": "a-key"})
    saved = config.read_text()
    with pytest.raises(Invalid):
        save_settings(config.parent, {"model_url": "nowhere"})

    assert (settings.model, settings.model_key.get_secret_value()) == (None, "a-key")
    assert list(settings.agents) == ["mine"]
    assert config.read_text() == saved and saved.startswith("# Mine")
    assert config.stat().st_mode & 0o777 == 0o600


def test_a_child_process_inherits_no_setting():
    assert without_settings({"DAWNRUN_TOKEN": "a", "dawnrun_model_key": "b", "PATH": "c"}) == {"PATH": "c"}


def test_worktrees_go_to_a_plain_folder_unless_the_data_folder_was_moved(
    clean_machine, tmp_path, monkeypatch
):
    default = load_settings()
    # The service always sets it.
    monkeypatch.setenv("DAWNRUN_HOME", str(default.home))

    assert default.worktrees == load_settings().worktrees == Path.home() / "dawnrun-worktrees"

    monkeypatch.setenv("DAWNRUN_HOME", str(tmp_path / "data"))
    assert load_settings().worktrees == tmp_path / "data/worktrees"

    monkeypatch.setenv("DAWNRUN_WORKTREE_ROOT", str(tmp_path / "trees"))
    assert load_settings().worktrees == tmp_path / "trees"
