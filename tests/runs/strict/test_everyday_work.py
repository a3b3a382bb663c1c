"""Everyday work that must succeed in the sandbox."""

import shutil
import tempfile
from pathlib import Path

from tests.support.fake_agent import script
from tests.support.needs import need
from tests.support.repositories import commit, git

GIT_LFS = shutil.which("git-lfs")


def test_an_allowed_folder_outside_the_workspace_can_be_written(dawnrun, repo, home):
    with tempfile.TemporaryDirectory(dir=home.parent) as name:
        reports, other = Path(name, "reports"), Path(name, "other")
        for folder in (reports, other):
            folder.mkdir()
        steps = [{"write": f"{folder}/today.md", "text": "ok", "ask": False} for folder in (reports, other)]
        fields = {"workspace": str(repo), "permission": "edit", "allowed_paths": [str(reports)]}

        dawnrun.run_now(dawnrun.create(script(*steps, {"say": "Done."}), agent="fake", **fields))

        assert [(folder / "today.md").exists() for folder in (reports, other)] == [True, False]


def test_a_partial_clone_shows_what_its_new_commits_changed(dawnrun, repo, home):
    git(repo, "config", "uploadpack.allowFilter", "true")
    for text in ("first\n", "second\n", "third\n"):
        commit(repo, "count.txt", text, at=dawnrun.clock.now())
    git(home, "clone", "--quiet", "--filter=blob:none", repo.as_uri(), "clone")

    run = dawnrun.run_now(dawnrun.create("git log -p $DAWNRUN_COMMIT_RANGE", workspace=str(home / "clone")))

    assert (run.status, "-first\n+second" in run.output) == ("completed", True), run.output


def test_git_status_and_diff_work_on_a_changed_lfs_file(dawnrun, repo, home, tmp_path):
    need(GIT_LFS, "git-lfs")
    (tmp_path / "machine/bin/git-lfs").symlink_to(GIT_LFS)
    git(repo, "lfs", "install", "--local", "--skip-repo")
    commit(repo, ".gitattributes", "*.bin filter=lfs\n")
    commit(repo, "data.bin", "old\n")
    (checkout := repo.rename(home / "repo")).joinpath("data.bin").write_text("new\n")

    run = dawnrun.run_now(dawnrun.create("git status --short && git diff", workspace=str(checkout)))

    assert (run.status, "+oid sha256:" in run.output) == ("completed", True), run.output
