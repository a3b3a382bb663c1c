import platformdirs
import pytest

from app.core.permissions.actions import Verdict
from app.core.permissions.policy import Policy
from app.core.problems import Invalid
from app.system.policy_files import load_policy


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    folder = tmp_path / "machine"
    folder.mkdir()
    monkeypatch.setattr(platformdirs, "site_config_path", lambda name: folder)
    return folder


def test_without_files_the_policy_is_empty(tmp_path):
    assert load_policy(tmp_path) == Policy()


def test_the_data_folder_tightens_the_machines_policy_and_cannot_loosen_it(tmp_path, machine):
    (machine / "policy.toml").write_text("agents.deny = ['script']")
    (tmp_path / "policy.toml").write_text("agents.allow = ['script', 'claude']")

    policy = load_policy(tmp_path)

    allowed = [id for id in ("script", "claude", "codex") if policy.judge_agent(id).verdict is Verdict.ALLOW]
    assert allowed == ["claude"]


def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path):
    (tmp_path / "policy.toml").write_bytes(b"\xef\xbb\xbf[agents]\r\ndeny = ['script']\r\n")

    assert load_policy(tmp_path) == Policy.parse("agents.deny = ['script']")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_text("[agent]"), "agent: Unknown field"),
        (lambda file: file.write_text("[agents]", encoding="utf-16"), "Save it as UTF-8"),
        (lambda file: file.write_text("#" * 2**21), "larger than 1 MiB"),
        (lambda file: file.mkdir(), "Is a directory"),
        (lambda file: file.symlink_to("gone"), "link to a file that is missing"),
    ],
)
def test_a_policy_that_cannot_be_read_is_an_error_naming_the_file(tmp_path, machine, spoil, cause):
    spoil(machine / "policy.toml")

    with pytest.raises(Invalid, match=cause) as refused:
        load_policy(tmp_path)

    assert str(machine / "policy.toml") in str(refused.value)
