"""A worktree's own repository: everyday git works in it, and nothing of it reaches the user's."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from app.core.problems import Conflict
from app.maintenance import housekeeping, stray_worktrees
from app.runs import later_turns
from app.runs.review import actions
from app.workspaces.worktrees import StateFolder
from tests.support.fake_agent import script
from tests.support.needs import need
from tests.support.repositories import add_remote, clone, commit, git, make_repository
from tests.support.site import Site
from tests.support.waiting import eventually

GIT_LFS, SSH_KEYGEN = shutil.which("git-lfs"), shutil.which("ssh-keygen")
with_and_without_the_sandbox = pytest.mark.parametrize("permission", ["auto", "full"])


@pytest.fixture(autouse=True)
def identity(repo):
    identity_for(repo)


def identity_for(repo):
    git(repo, "config", "user.name", "The User")
    git(repo, "config", "user.email", "user@example.invalid")


def git_files(repo):
    """All of the user's git folder but the refs that hold a worktree's base."""
    files = (file for file in (repo / ".git").rglob("*") if file.is_file() and "dawnrun" not in file.parts)
    return {str(file.relative_to(repo)): file.read_bytes() for file in files}


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@with_and_without_the_sandbox
def test_everyday_git_works_and_leaves_the_users_repository_alone(dawnrun, auto, repo, permission):
    (repo / "README.md").write_text("my draft\n")
    git(repo, "stash")
    before = git_files(repo)
    work = """set -e; echo new > README.md; git stash -q; git stash pop -q; git switch -qc work
        git commit -qam Mine; git tag v9; git config core.hooksPath hooks; git rebase -q main; git gc -q
        git stash list; git log -1 --format='%s by %an'"""

    run = dawnrun.run_now(auto(work, permission=permission))

    assert (run.output, dawnrun.changed_files(run)) == ("Mine by The User\n", ["README.md"])
    assert git_files(repo) == before


def test_it_has_the_users_history_rules_and_hooks_but_no_password(dawnrun, auto, repo, home, tmp_path):
    add_remote(repo, tmp_path / "remote.git")
    git(repo, "tag", "-am", "First", "v1.0")
    git(repo, "remote", "add", "mirror", "https://me:PASSWORD@example.invalid/a.git")
    git(repo, "config", "http.extraHeader", "Authorization: PASSWORD")
    git(repo, "config", "core.autocrlf", "input")
    (home / "ignored").write_text("*.swp\n")
    git(repo, "config", "core.excludesFile", "~/ignored")
    (repo / ".git/info/exclude").write_text("*.mine\n")
    executable(repo / ".git/hooks/pre-commit", "echo hooked")
    look = """git describe; git rev-parse --abbrev-ref origin/main; git config core.autocrlf
        git check-ignore a.swp a.mine; git commit -q --allow-empty -m x 2>&1; git remote get-url mirror
        grep -rc PASSWORD .git/config "$DAWNRUN_CHECKOUT/.git/config" 2>/dev/null; true"""

    run = dawnrun.run_now(auto(look, permission="read-only"))

    shown = ["v1.0", "origin/main", "input", "a.swp", "a.mine", "hooked", "https://example.invalid/a.git"]
    assert run.output.split() == [*shown, ".git/config:0"]


@pytest.mark.parametrize("where", ["home", "elsewhere"])
def test_the_checkout_is_hidden_but_for_what_setup_copies(dawnrun, auto, home, where):
    repo = make_repository(home / "repo" if where == "home" else home.with_name(f"{home.name}-repo"))
    commit(repo, ".gitignore", "*.env\n")
    commit(repo, ".worktreeinclude", "included.env\n")
    for name in ("included", "copied", "private"):
        (repo / f"{name}.env").write_text(f"{name}\n")
    setup = f'cp "$DAWNRUN_CHECKOUT/copied.env" .; cat {repo.parent}/*repo/private.env > stolen.env; true'

    run = dawnrun.run_now(
        auto(f"cat *.env {repo}/* 2>/dev/null; true", workspace=str(repo), setup_command=setup)
    )
    shutil.rmtree(repo)

    assert run.output.split() == ["copied", "included"]


def test_only_setup_on_the_users_own_files_sees_the_whole_checkout(dawnrun, auto, repo):
    commit(repo, ".gitignore", "*.env\n")
    commit(repo, "setup.sh", 'cd "$DAWNRUN_CHECKOUT" && cat private.env; true')
    (repo / "private.env").write_text("private\n")

    run = dawnrun.run_now(auto("echo {} > package.json", setup_command="sh setup.sh", check_command="true"))

    assert (run.checked, dawnrun.text(run, "output").split().count("private")) == (True, 1)


@with_and_without_the_sandbox
def test_git_in_the_folder_runs_nothing_that_the_run_wrote(dawnrun, auto, repo, tmp_path, permission):
    git(repo, "config", "core.hooksPath", "hooks")
    git(repo, "config", "filter.tidy.clean", "./trap")
    plant = f"""printf '#!/bin/sh\\ntouch {tmp_path}/ran' > trap; chmod +x trap
        mkdir hooks; cp trap hooks/pre-commit
        echo '* filter=tidy' > .gitattributes; echo more >> README.md
        git init -q node_modules/x; git -C node_modules/x config core.fsmonitor "$PWD/trap"
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),node_modules/x
        git config core.fsmonitor "$PWD/trap"; echo Done."""

    folder = dawnrun.worktree(dawnrun.run_now(auto(plant, permission=permission)))

    assert "M README.md" in git(folder, "status", "--short")
    git(folder / "node_modules/x", "status")
    git(folder, "commit", "-am", "By hand")
    assert not (tmp_path / "ran").exists()


def test_the_folder_is_safe_to_open_while_the_run_works(dawnrun, auto, tmp_path):
    run = dawnrun.start(auto(f"git config core.fsmonitor 'touch {tmp_path}/ran'; touch ready; sleep 60"))
    folder = eventually(lambda: (path := dawnrun.worktree(run)) and (path / "ready").exists() and path)

    assert git(folder, "status", "--short") == "?? ready"
    assert not (tmp_path / "ran").exists()


@with_and_without_the_sandbox
def test_a_follow_up_has_the_runs_repositories_back_without_their_locks(dawnrun, auto, permission):
    first = "echo a > a; git add a; git commit -qm Mine; git init -q node_modules/x; touch .git/index.lock"
    run = dawnrun.run_now(auto(script({"run": first}, {"say": "Done."}), agent="fake", permission=permission))

    second = "git commit -q --allow-empty -m More; git log --format=%s -2; ls -A node_modules/x"
    dawnrun.follow_up(run, script({"run": second}, {"say": "Done."}))

    assert dawnrun.blocks(run, "tool")[-1].data["output"].split() == ["More", "Mine", ".git"]


def test_objects_reach_the_repository_only_when_the_change_is_kept(dawnrun, auto, repo):
    work = """echo secret > a; git add a; git commit -qm Secret; git rev-parse HEAD:a
        git reset -q --hard HEAD~; echo fine > a; git add a; git commit -qm Fine; git rev-parse HEAD:a"""
    run = dawnrun.run_now(auto(work))
    dropped, kept = run.output.split()

    def has(blob):
        return "missing" not in subprocess.getoutput(f"echo {blob} | git -C '{repo}' cat-file --batch-check")

    assert (has(dropped), has(kept)) == (False, False)
    actions.keep_as_branch(dawnrun.ctx, run.id)
    assert (has(dropped), has(kept)) == (False, True)
    assert git(repo, "for-each-ref", "refs/dawnrun") == ""


def test_the_base_survives_the_users_garbage_collection(dawnrun, auto, repo):
    commit(repo, "gone.txt")
    run = dawnrun.run_now(auto("echo a > a", check_command="git show HEAD:gone.txt"))
    git(repo, "reset", "--hard", "HEAD~")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")

    later_turns.check_again(dawnrun.ctx, run.id)

    assert dawnrun.finish(run).checked
    assert git(repo, "show", f"{actions.keep_as_branch(dawnrun.ctx, run.id)}:a") == "a"


@pytest.mark.parametrize("passphrase", ["", "nobody is there to type this"])
def test_kept_commits_are_signed_as_the_users_are(dawnrun, auto, repo, tmp_path, passphrase):
    need(SSH_KEYGEN, "ssh-keygen")
    subprocess.run([SSH_KEYGEN, "-q", "-t", "ed25519", "-N", passphrase, "-f", tmp_path / "key"], check=True)
    settings = {"gpg.format": "ssh", "gpg.ssh.program": SSH_KEYGEN, "user.signingKey": tmp_path / "key"}
    for name, value in (settings | {"commit.gpgSign": "true"}).items():
        git(repo, "config", name, value)
    run = dawnrun.run_now(auto("echo a > a; git add a; git commit -qm Mine --author 'A <a@b.c>'; echo b > b"))

    branch = actions.keep_as_branch(dawnrun.ctx, run.id)

    signed = ["gpgsig" in git(repo, "cat-file", "commit", each) for each in (branch, f"{branch}~")]
    assert git(repo, "log", "-1", "--format=%s by %an", f"{branch}~") == "Mine by A"
    assert (signed, list(dawnrun.warnings(run))) == (
        ([False] * 2, ["unsigned"]) if passphrase else ([True] * 2, [])
    )


@pytest.mark.parametrize("options", [["--depth=1"], ["--filter=blob:none"], ["--reference", "SOURCE"]])
def test_every_kind_of_clone_can_commit_and_be_kept(dawnrun, auto, repo, home, options):
    commit(repo, "second.txt")
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(
        repo,
        "clone",
        *(repo if each == "SOURCE" else each for each in options),
        f"file://{repo}",
        home / "copy",
    )
    work = "set -e; git log -1 -p >/dev/null; echo a > a; git add a; git commit -qm Mine"
    identity_for(home / "copy")

    run = dawnrun.run_now(auto(work, workspace=str(home / "copy")))

    assert (
        git(home / "copy", "log", "-1", "--format=%s", actions.keep_as_branch(dawnrun.ctx, run.id)) == "Mine"
    )


def test_git_works_in_a_submodule(dawnrun, auto, repo, home):
    library = make_repository(home / "library")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    git(repo, "commit", "-m", "Add the library")

    run = dawnrun.run_now(
        auto("git status --short; git -C vendor log --format=%s; git submodule status | cut -c1")
    )

    assert run.output == "Start the project\n \n"


@pytest.fixture
def with_lfs(home):
    need(GIT_LFS, "Git LFS")
    (tools := Path(shutil.which("git")).with_name("git-lfs")).exists() or tools.symlink_to(GIT_LFS)
    subprocess.run(["git", "lfs", "install", "--skip-repo"], check=True, capture_output=True)


@pytest.mark.usefixtures("with_lfs")
def test_a_runs_lfsconfig_sends_dawnruns_git_nowhere(dawnrun, auto):
    with Site() as site:
        pointer = f"version https://git-lfs.github.com/spec/v1\\noid sha256:{'a' * 64}\\nsize 5\\n"
        work = f"""printf '[lfs]\\nurl = {site.url}\\n' > .lfsconfig; echo '*.bin filter=lfs' > .gitattributes
            printf '{pointer}' > x.bin"""

        run = dawnrun.run_now(auto(work, check_command="rm x.bin"))
        actions.apply(dawnrun.ctx, run.id)

        assert (run.checked, site.requests) == (True, [])


@pytest.mark.usefixtures("with_lfs")
def test_large_files_are_whole_in_the_run_and_reach_the_user_only_when_applied(dawnrun, auto, repo):
    git(repo, "lfs", "install", "--local")
    commit(repo, ".gitattributes", "*.bin filter=lfs\n")
    commit(repo, "old.bin", "old\n")
    run = dawnrun.run_now(auto("echo x > old.bin; git checkout -q old.bin; cat old.bin; echo new > new.bin"))

    assert (run.output, len(list(repo.glob(".git/lfs/objects/*/*/*")))) == ("old\n", 1)
    actions.apply(dawnrun.ctx, run.id)
    assert (repo / "new.bin").read_text() == "new\n"


def as_an_earlier_release_left_it(dawnrun, run, repo, *, tracked):
    """Replaces the run's worktree with a linked one, which has a commit and an edit by hand."""
    path, state = dawnrun.worktree(run), StateFolder(dawnrun.worktree(run))
    shutil.rmtree(path)
    git(repo, "update-ref", "-d", f"refs/dawnrun/bases/{path.parent.name}")
    git(repo, "worktree", "add", "--detach", path, run.base_commit)
    commit(path, "fix.txt", "fixed\n", "By the run")
    (path / "by-hand.txt").write_text("mine\n")
    shutil.rmtree(state.away if tracked else state.root)
    if tracked:
        saved = json.loads((state.root / "state.json").read_text())
        del saved["borrowed"]
        (state.root / "state.json").write_text(json.dumps(saved))
        state.workspace.unlink()
    return path


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_change_that_waits_from_an_earlier_release_keeps_its_commits_and_edits(
    dawnrun, auto, repo, release
):
    run = dawnrun.run_now(
        auto("echo fixed > fix.txt", check_command="git log --format=%s | grep 'By the run'")
    )
    as_an_earlier_release_left_it(dawnrun, run, repo, tracked=release == "0.2.0")

    dawnrun.restart()
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    git(repo, "gc", "--prune=now")
    later_turns.check_again(dawnrun.ctx, run.id)

    assert (dawnrun.finish(run).checked, dawnrun.changed_files(run)) == (True, ["by-hand.txt", "fix.txt"])
    assert (
        git(repo, "log", "-1", "--format=%s", f"{actions.keep_as_branch(dawnrun.ctx, run.id)}~")
        == "By the run"
    )


def test_an_earlier_releases_worktree_waits_untouched_for_a_repository_that_is_away(dawnrun, auto, repo):
    run = dawnrun.run_now(auto("echo fixed > fix.txt"))
    as_an_earlier_release_left_it(dawnrun, run, repo, tracked=False)
    elsewhere = repo.rename(repo.with_name("elsewhere"))
    dawnrun.restart()
    elsewhere.rename(repo)

    with pytest.raises(Conflict, match="yet to convert"):
        actions.apply(dawnrun.ctx, run.id)
    housekeeping.clean_up(dawnrun.ctx)

    with pytest.raises(Conflict, match="Review the new diff"):
        actions.apply(dawnrun.ctx, run.id)
    assert dawnrun.changed_files(run) == ["by-hand.txt", "fix.txt"]


def test_an_earlier_releases_worktree_that_no_run_owns_can_be_kept(dawnrun, auto, repo):
    run = dawnrun.run_now(auto("echo fixed > fix.txt"))
    path = as_an_earlier_release_left_it(dawnrun, run, repo, tracked=True)
    with dawnrun.ctx.db.write() as tx:
        tx.delete(tx.merge(run))

    housekeeping.clean_up(dawnrun.ctx)
    branch = stray_worktrees.keep_as_branch(dawnrun.ctx, str(path))

    assert git(repo, "diff", "--name-only", "main", branch).split() == ["by-hand.txt", "fix.txt"]


def test_a_clone_of_the_users_can_pull_while_a_run_has_commits(dawnrun, auto, repo, home):
    mine = clone(repo, home / "mine")
    work = "git -c user.name=A -c user.email=a@b.c commit -q --allow-empty -m Mine; touch ready; sleep 60"
    run = dawnrun.start(auto(work, workspace=str(mine)))
    eventually(lambda: (path := dawnrun.worktree(run)) and (path / "ready").exists())
    commit(repo, "theirs.txt")

    git(mine, "pull", "--ff-only")
    git(mine, "fsck")
