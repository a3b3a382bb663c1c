"""A run can commit, and its change can be kept, however the user's repository is set up."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from app.runs.review import actions
from tests.support.needs import need
from tests.support.real_agents import PROJECT
from tests.support.repositories import commit, git, make_repository

GIT_CRYPT = shutil.which("git-crypt")
HUSKY = PROJECT / ".venv/package-managers/node_modules/husky"


@pytest.fixture(autouse=True)
def identity(home):
    (home / ".gitconfig").write_text("[user]\nname = The User\nemail = user@example.invalid\n")


def bare(home):
    git(home, "clone", "--bare", make_repository(home / "source"), "project/.bare")
    (home / "project/.git").write_text("gitdir: ./.bare\n")
    git(home / "project", "worktree", "add", "main", "main")
    return home / "project", home / "project/main"


def in_a_bare_layout(home):
    return (bare(home)[1],) * 2


def linked(home):
    git(first := make_repository(home / "first"), "switch", "-c", "other")
    git(first, "worktree", "add", home / "second", "main")
    return (home / "second",) * 2


def subfolder(home):
    commit(make_repository(home / "project"), "web/index.js")
    return (home / "project/web",) * 2


def sha256(home):
    git(home, "init", "--object-format=sha256", "--initial-branch=main", "project")
    commit(home / "project", "README.md")
    return (home / "project",) * 2


@pytest.mark.parametrize("layout", [bare, in_a_bare_layout, linked, subfolder, sha256])
def test_a_run_commits_and_sees_no_checkout_in_any_layout(dawnrun, auto, home, layout):
    workspace, checkout = layout(home)
    (checkout / "draft").write_text("my draft\n")
    work = f"cat {checkout}/draft 2>/dev/null; echo a > a; git add a; git stash -q; git stash pop -q"
    automation = auto(f"{work}; git commit -qm Mine", workspace=str(workspace), check_command="test -f a")

    kept, applied = dawnrun.run_now(automation), dawnrun.run_now(automation)

    assert (kept.checked, kept.output or "", git(dawnrun.worktree(kept), "status", "-s")[:2]) == (
        True,
        "",
        "??",
    )
    branch = actions.keep_as_branch(dawnrun.ctx, kept.id)
    assert git(checkout, "log", "-1", "--format=%s by %an", branch) == "Mine by The User"
    actions.apply(dawnrun.ctx, applied.id)
    assert (checkout / "a").read_text() == "a\n"
    git(checkout, "fsck", "--strict")


def test_submodules_are_filled_at_any_depth_and_again_for_the_check(dawnrun, auto, home):
    outer, library, inner = (make_repository(home / name) for name in ("outer", "library", "inner"))
    commit(inner, "deep.txt")
    for parent, child in ((library, inner), (outer, library)):
        git(parent, "-c", "protocol.file.allow=always", "submodule", "add", child, f"vendor/{child.name}")
        git(parent, "commit", "-m", "Add a submodule")
    git(outer, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    look = "git -C vendor/library/vendor/inner show HEAD:deep.txt; git submodule status --recursive | cut -c1"

    run = dawnrun.run_now(
        auto(
            f"{look}; echo {{}} > package.json",
            workspace=str(outer),
            setup_command="true",
            check_command=look,
        )
    )

    assert (run.output, run.check_output) == ("deep.txt\n \n \n",) * 2
    assert (dawnrun.changed_files(run), run.warnings) == (["package.json"], None)


@pytest.mark.parametrize("place", ["~/hooks", "{home}/hooks", "../hooks"])
def test_the_hooks_that_the_users_own_settings_name_run_inside_the_sandbox(dawnrun, auto, home, place):
    repo = make_repository(home / "project")
    (home / "hooks").mkdir()
    for name in ("pre-commit", "post-checkout", "reference-transaction"):
        (home / "hooks" / name).write_text(f"#!/bin/sh\ntouch {home}/ran 2>/dev/null; echo {name}\n")
        (home / "hooks" / name).chmod(0o755)
    git(home, "config", "--file", ".gitconfig", "core.hooksPath", place.format(home=home))

    run = dawnrun.run_now(auto("echo a > a; git add a; git commit -qm Mine", workspace=str(repo)))
    actions.keep_as_branch(dawnrun.ctx, run.id)

    assert ("pre-commit" in run.output, (home / "ran").exists()) == (True, False)


def test_husky_installs_its_hooks_for_the_run_alone(dawnrun, auto, repo, home):
    need(HUSKY.exists(), "husky, which `make test` installs")
    shutil.copytree(HUSKY, home / "husky")
    commit(repo, ".husky/pre-commit", "echo linted\n")
    config = (repo / ".git/config").read_text()
    work = "echo a > a; git add a; git commit -qm Mine"

    run = dawnrun.run_now(
        auto(work, setup_command="node ~/husky/bin.js", allowed_paths=["~/husky"], check_command="true")
    )

    assert (run.output, run.checked, run.warnings) == ("linted\n", True, None)
    assert (dawnrun.changed_files(run), (repo / ".git/config").read_text()) == (["a"], config)


def encrypt(repository):
    need(GIT_CRYPT, "git-crypt")
    if not (link := Path(os.environ["PATH"], "git-crypt")).exists():
        link.symlink_to(GIT_CRYPT)
    subprocess.run(["git-crypt", "init"], cwd=repository, check=True, capture_output=True)
    commit(repository, ".gitattributes", "*.vault filter=git-crypt diff=git-crypt\n")
    commit(repository, "old.vault", "old words\n")


@pytest.mark.parametrize("isolation", ["folder", "worktree"])
def test_git_works_on_encrypted_files_and_the_run_has_no_key(dawnrun, repo, home, isolation):
    encrypt(repo)
    git(
        repo,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        make_repository(home / "library"),
        "inner",
    )
    encrypt(repo / "inner")
    git(repo, "commit", "-am", "Add the library")
    look = "grep -rls GITCRYPT[K]EY . ~; touch *.vault inner/*.vault; git status -s; git -C inner status -s"
    work = "echo more >> old.vault; git stash -q; cat old.vault; git stash pop -q; git status -s"
    prompt = f"{look}; git cat-file --filters HEAD:old.vault; {work if isolation == 'worktree' else ''}"

    run = dawnrun.run_now(dawnrun.create(prompt, workspace=str(repo), isolation=isolation, permission="edit"))

    assert run.output == "old words\n" + ("old words\n M old.vault\n" if isolation == "worktree" else "")


def test_files_in_git_crypt_are_plain_in_the_run_and_encrypted_when_kept(dawnrun, auto, repo):
    encrypt(repo)
    work = "git status -s; cat old.vault; echo new words > new.vault; cat new.vault >> old.vault"
    automation = auto(
        f"{work}; git add .; git commit -qm Mine", check_command="grep -q 'new words' old.vault"
    )

    kept, applied = dawnrun.run_now(automation), dawnrun.run_now(automation)

    assert (kept.output, kept.checked) == ("old words\n", True)
    branch = actions.keep_as_branch(dawnrun.ctx, kept.id)
    assert "GITCRYPT" in git(repo, "cat-file", "blob", f"{branch}:new.vault")
    assert git(repo, "cat-file", "--filters", f"{branch}:new.vault") == "new words"
    actions.apply(dawnrun.ctx, applied.id)
    assert (repo / "old.vault").read_text() == "old words\nnew words\n"
