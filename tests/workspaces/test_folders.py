import pytest
from filelock import Timeout

from app.core.runs.statuses import Reason, RunFailed
from app.workspaces.folders import complete_path, folder_lock, require_folder


@pytest.mark.parametrize("name", ["gone", "x" * 5000, "a\0b"], ids=["missing", "too long", "nul"])
def test_a_missing_folder_fails_the_run_with_the_fix(tmp_path, name):
    assert require_folder(str(tmp_path)) == tmp_path
    with pytest.raises(RunFailed, match="choose another folder") as failure:
        require_folder(tmp_path / name)
    assert failure.value.reason is Reason.WORKSPACE_ERROR


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("", ["~/code", "~/Company", "~/notes"]),
        ("~/CO", ["~/code", "~/Company"]),
        ("~/.", ["~/.config"]),
        ("~/code/", ["~/code/site"]),
        *[(typed, []) for typed in ("~/gone/", "relative", "~nobody-at-all/", "/a\0/")],
    ],
)
def test_completion_offers_folders(tmp_path, monkeypatch, typed, offered):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("code/site", "Company", "notes", ".config"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "contract.txt").touch()

    assert complete_path(typed) == offered


def test_one_folder_has_one_lock_however_it_is_spelled(tmp_path, repo):
    (tmp_path / "link").symlink_to(repo)
    locks = tmp_path / "locks"

    with folder_lock(locks, repo), folder_lock(locks, tmp_path).acquire(timeout=0), pytest.raises(Timeout):
        folder_lock(locks, tmp_path / "link").acquire(timeout=0)
