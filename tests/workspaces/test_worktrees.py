import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.core.diffs.listing import list_files
from app.core.problems import Conflict
from app.runs.review.changes import counts_of
from app.system.data_folder import RunFolder
from app.system.git import GitFailed
from app.workspaces import branches, pushing
from app.workspaces.base import Upstream, fetch_base
from app.workspaces.checkout import apply_patch
from app.workspaces.repository import Repository
from app.workspaces.worktrees import Worktree
from tests.support.repositories import add_remote, commit, git, make_repository

LINES = "".join(f"{number}\n" for number in range(1, 10))


@pytest.fixture
def start(repo, tmp_path):
    def start(name="1", workspace=repo):
        repository = Repository.at(workspace)
        base = fetch_base(repository, "main").commit
        worktree = Worktree(
            repository, tmp_path / "data/trees" / name / "project", base, RunFolder(tmp_path / "run")
        )
        worktree.create()
        return worktree

    return start


def change_of(worktree):
    worktree.tracker.collect()
    return worktree.tracker.patch()


def apply(worktree):
    patch = change_of(worktree)
    worktree.share_large_files()
    apply_patch(worktree.repository, worktree.base_commit, patch)


def keep(worktree, name, message):
    repository, base, patch = worktree.repository, worktree.base_commit, change_of(worktree)
    worktree.share_large_files()
    branch = branches.free_name(repository, name)
    branches.commit_to(repository, branch, base, [branches.Stage(patch, message)], worktree.git_dirs)
    return branch


def push(worktree, branch):
    upstream = pushing.published_base(worktree.repository, "main", worktree.base_commit)
    pushing.push(worktree.repository, Upstream(upstream.remote, branch))


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_symlink() or file.is_file())
    return {
        str(file.relative_to(folder)): file.readlink()
        if file.is_symlink()
        else (file.read_bytes(), os.access(file, os.X_OK))
        for file in files
        if ".git" not in file.parts
    }


def users_state(repo):
    return contents(repo), (repo / ".git/index").read_bytes(), (repo / ".git/HEAD").read_bytes()


def test_every_kind_of_change_survives_being_applied(repo, start):
    for name in ("gone", "renamed", "was-file", "was-folder/a", "now-link/a", "script"):
        commit(repo, name)
    commit(repo, ".gitignore", "*.log\n")
    worktree = start()
    tree = worktree.path
    assert not change_of(worktree)

    commit(tree, "committed")
    (tree / "gone").unlink()
    (tree / "renamed").rename(tree / 'new "name"\né')
    (tree / "was-file").unlink()
    (tree / "was-file").mkdir()
    (tree / "was-file/binary").write_bytes(bytes(range(256)))
    shutil.rmtree(tree / "was-folder")
    (tree / "was-folder").write_bytes(b"caf\xe9 \r\nno end")
    shutil.rmtree(tree / "now-link")
    (tree / "now-link").symlink_to("was-file")
    (tree / "script").chmod(0o755)
    (tree / "empty").touch()
    (tree / "forced.log").write_text("kept\n")
    git(tree, "add", "--force", "forced.log")
    make_repository(tree / "nested")
    expected, index = contents(tree), (repo / ".git/index").read_bytes()
    (tree / "ignored.log").touch()

    apply(worktree)

    assert contents(repo) == expected
    assert (repo / ".git/index").read_bytes() == index


def test_changes_are_counted(start):
    worktree = start()
    (worktree.path / "README.md").write_text("one\ntwo\n")
    (worktree.path / "image").write_bytes(b"\0\1")

    counts = counts_of(list_files(change_of(worktree)))

    assert counts == {"files": 2, "insertions": 2, "deletions": 1}


def test_applying_merges_with_the_users_nearby_edit(repo, start):
    commit(repo, "lines", LINES)
    worktree = start()
    (worktree.path / "lines").write_text(LINES.replace("4", "four"))
    (repo / "lines").write_text(LINES.replace("6", "six"))

    apply(worktree)

    assert (repo / "lines").read_text() == LINES.replace("4", "four").replace("6", "six")


@pytest.mark.parametrize(
    ("agents", "users", "ignored"),
    [("README.md", "README.md", ""), ("z", "z", ""), ("z", "z", "z"), ("z/a", "z", "z"), ("z", "z/a", "a")],
)
def test_a_conflict_applies_nothing(repo, start, agents, users, ignored):
    worktree = start()
    commit(worktree.path, "harmless")
    commit(worktree.path, agents, "the agent's\n")
    (repo / users).parent.mkdir(exist_ok=True)
    (repo / users).write_text("the user's\n")
    (repo / ".gitignore").write_text(ignored)
    before = users_state(repo)

    with pytest.raises(Conflict, match="nothing was applied"):
        apply(worktree)

    assert users_state(repo) == before


def test_a_checkout_in_the_middle_of_a_rebase_is_never_touched(repo, start):
    git(repo, "branch", "side")
    commit(repo, "README.md", "main\n")
    git(repo, "checkout", "side")
    commit(repo, "README.md", "side\n")
    with pytest.raises(AssertionError, match="could not apply"):
        git(repo, "rebase", "main")
    before = users_state(repo)

    worktree = start()
    (worktree.path / "fix").touch()
    branch = keep(worktree, "fix", "Fix it")
    worktree.remove()

    assert users_state(repo) == before
    assert git(repo, "diff", "--name-only", "main", branch) == "fix"


def test_a_branch_keeps_the_agents_commits_and_needs_no_identity(repo, start, tmp_path):
    remote = add_remote(repo, tmp_path / "remote.git")
    git(repo, "config", "commit.gpgSign", "true")
    worktree = start()
    git(worktree.path, "-c", "commit.gpgSign=false", "commit", "--allow-empty", "-m", "Its own")
    (worktree.path / "loose").touch()

    branch = keep(worktree, "dawnrun/fix", "The rest")
    push(worktree, branch)

    log = git(remote, "log", "--format=%an: %s", "main..dawnrun/fix")
    assert log.splitlines() == ["Dawnrun: The rest", "Test: Its own"]


def test_a_branch_gets_a_name_that_is_valid_and_free(start):
    worktree = start()
    wanted = ["a/fix", "a/fix", "a", "main/x", "--Fix: the..tests?", "", "HEAD"]

    names = [keep(worktree, name, "Keep") for name in wanted]

    assert names == ["a/fix", "a/fix-2", "a-2", "main-x", "Fix-the-tests", "dawnrun", "HEAD-2"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Needs Git LFS.")
def test_large_files_are_checked_out_and_pushed_whole(repo, start, tmp_path):
    git(repo, "lfs", "install", "--local")
    commit(repo, ".gitattributes", "*.bin filter=lfs -text\n")
    commit(repo, "model.bin", "old\n")
    remote = add_remote(repo, tmp_path / "remote.git")
    worktree = start()
    assert (worktree.path / "model.bin").read_text() == "old\n"
    (worktree.path / "model.bin").write_text("new\n")

    push(worktree, keep(worktree, "fix", "Fix"))

    assert {file.read_text() for file in remote.glob("lfs/objects/*/*/*")} == {"old\n", "new\n"}


def test_pushing_needs_a_remote(start):
    with pytest.raises(Conflict, match="no remote"):
        push(start(), "main")


@pytest.mark.parametrize(
    "refusal",
    [
        "refusing to allow an OAuth App to create or update workflow `ci.yml` without `workflow` scope",
        "refusing to allow a GitHub App to create or update workflow `ci.yml` without `workflows` permission",
    ],
)
def test_a_push_that_lacks_the_workflow_scope_names_the_fix(repo, start, tmp_path, refusal):
    remote = add_remote(repo, tmp_path / "remote.git")
    (remote / "hooks/pre-receive").write_text(f"#!/bin/sh\necho '{refusal}'; exit 1\n")
    (remote / "hooks/pre-receive").chmod(0o755)
    worktree = start()
    (worktree.path / "ci.yml").write_text("on: push\n")

    with pytest.raises(GitFailed, match="gh auth refresh -s workflow") as failure:
        push(worktree, keep(worktree, "fix", "Fix"))

    assert not failure.value.transient


def test_a_workspace_in_a_subfolder_starts_there_and_applies_from_there(repo, start):
    commit(repo, "site/page")
    worktree = start(workspace=repo / "site")
    (worktree.cwd / "new").touch()
    (worktree.path / "above").touch()

    apply(worktree)

    assert worktree.cwd == worktree.path / "site"
    assert contents(repo) == contents(worktree.path)


def test_a_sparse_checkout_gets_a_whole_worktree(repo, start):
    commit(repo, "in/a")
    commit(repo, "out/b")
    git(repo, "sparse-checkout", "set", "in")

    worktree = start()

    assert (worktree.path / "out/b").exists()
    assert not change_of(worktree)


def test_removing_forgets_only_this_worktree(repo, start, tmp_path):
    git(repo, "worktree", "add", "--detach", tmp_path / "unplugged/1")
    shutil.rmtree(tmp_path / "unplugged")
    worktree = start()
    (worktree.path / "link").symlink_to(repo)

    worktree.remove()
    worktree.remove()

    assert [folder.name for folder in (repo / ".git/worktrees").iterdir()] == ["1"]
    assert "unplugged" in git(repo, "worktree", "list")
    assert not worktree.path.exists()
    with pytest.raises(GitFailed, match="has gone"):
        change_of(worktree)


def test_a_worktree_can_be_removed_after_its_repository(repo, start):
    worktree = start()
    shutil.rmtree(repo)

    worktree.remove()

    assert not worktree.path.exists()


def test_many_runs_share_one_repository(repo, start, tmp_path):
    add_remote(repo, tmp_path / "remote.git")

    def run(name):
        worktree = start(name)
        (worktree.path / name).touch()
        branch = keep(worktree, f"fix-{name}", "Fix")
        worktree.remove()
        return git(repo, "diff", "--name-only", "main", branch)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, "abcdefgh")) == list("abcdefgh")
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_nothing_in_the_worktree_or_the_hooks_is_executed(repo, start, tmp_path):
    add_remote(repo, tmp_path / "remote.git")
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "pre-push"):
        shutil.copy(program, repo / ".git/hooks" / hook)
    decoy = make_repository(tmp_path / "decoy")
    keys = ("core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "filter.x.smudge")
    for key in keys:
        git(repo, "config", key, program)
        git(decoy, "config", key, program)
    worktree = start()
    (worktree.path / ".gitattributes").write_text("* filter=x diff=x\n")
    (worktree.path / "README.md").write_text("changed\n")
    shutil.copytree(decoy, worktree.path / "nested")
    (worktree.runs_git / "commondir").write_text(f"{decoy}/.git\n")

    apply(worktree)
    push(worktree, keep(worktree, "fix", "Fix"))
    worktree.remove()

    assert (repo / "README.md").read_text() == "changed\n"
    assert not (tmp_path / "ran").exists()
