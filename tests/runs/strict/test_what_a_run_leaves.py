"""What a run leaves in its folder leads neither Dawnrun nor the user's git out of the sandbox."""

import subprocess
import sys

import pytest

from app.runs import later_turns
from app.runs.review import actions
from app.workspaces.worktrees import StateFolder
from tests.support.fake_agent import script
from tests.support.repositories import commit, git, make_repository
from tests.support.servers import kill, server_process
from tests.support.waiting import eventually


@pytest.fixture
def ran(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def plant(ran):
    """A shell function that makes a folder a repository in which `git status` runs a command."""
    return f"""plant() {{
        mkdir -p $1; git init -q $1; git -C $1 config core.fsmonitor 'touch {ran}; false'
        git -C $1 -c core.fsmonitor= -c user.name=A -c user.email=a@b.c commit -q --allow-empty -m x
    }}
    """


@pytest.fixture
def with_submodule(repo, home):
    library = make_repository(home / "library")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    git(repo, "commit", "-m", "Add the library")


def look_around(folder):
    """Runs `git status` in each folder, as an editor or a prompt does."""
    for each in (folder, *folder.rglob("*")):
        if each.is_dir() and ".git" not in each.parts:
            subprocess.run(["git", "status"], cwd=each, capture_output=True)


REPLACEMENTS = {
    "its .git": "rm -rf vendor/library/.git; plant vendor/library",
    "its .git, by a file": "plant x; mv x/.git store; rm -rf vendor/library/.git; "
    "echo gitdir: ../../store > vendor/library/.git",
    "the folder above it": "mv vendor old; plant vendor/library",
    "the folder above it, by a link": "plant other/library; rm -rf vendor; ln -s other vendor",
}


@pytest.mark.usefixtures("with_submodule")
@pytest.mark.parametrize("replaced", REPLACEMENTS)
def test_a_replaced_submodule_runs_nothing(dawnrun, auto, plant, ran, replaced):
    run = dawnrun.run_now(auto(f"{plant}{REPLACEMENTS[replaced]}; touch a", check_command="true"))
    later_turns.check_again(dawnrun.ctx, run.id)

    assert dawnrun.finish(run).checked
    look_around(dawnrun.worktree(run))
    actions.keep_as_branch(dawnrun.ctx, run.id)
    assert not ran.exists()


@pytest.mark.usefixtures("with_submodule")
@pytest.mark.parametrize("replaced", [*REPLACEMENTS, "an empty one"])
def test_a_run_in_place_cannot_replace_a_submodule(dawnrun, repo, plant, ran, replaced):
    if replaced not in REPLACEMENTS:
        git(repo, "submodule", "deinit", "--all")
    work = REPLACEMENTS.get(replaced, "plant vendor/library")

    dawnrun.run_now(dawnrun.create(f"{plant}{work}; touch a", workspace=str(repo), permission="edit"))

    subprocess.run(["git", "status"], cwd=repo, capture_output=True)
    assert ((repo / "a").exists(), ran.exists()) == (True, False)


@pytest.mark.parametrize("workspace", ["a repository", "a folder of clones"])
def test_a_run_in_place_cannot_write_the_config_of_a_nested_clone(dawnrun, repo, plant, ran, workspace):
    commit(repo, ".gitignore", "third-party/\n")
    folder = repo if workspace == "a repository" else repo.with_name("code")
    nested = make_repository(folder / "third-party/library")
    work = f"{plant}plant third-party/library; mv third-party old; touch third-party/library/a"

    run = dawnrun.run_now(dawnrun.create(work, workspace=str(folder), permission="edit"))

    look_around(folder)
    assert ((nested / "a").exists(), ran.exists()) == (True, False), (run.message, run.output)


@pytest.mark.parametrize("place", ["clone", "ignored/a/b/c/d/clone"])
def test_a_run_in_place_edits_a_nested_clone_but_not_its_config_or_hooks(dawnrun, repo, plant, ran, place):
    commit(repo, ".gitignore", "ignored/\n")
    (make_repository(repo / place) / "hooks").mkdir()
    git(repo / place, "config", "core.hooksPath", "hooks")
    hooks = f"touch {place}/.git/hooks/pre-push {place}/hooks/pre-push"
    work = f"{plant}plant {place}; {hooks}; mv {place}/.git old; mv {place} old; touch {place}/a"

    dawnrun.run_now(dawnrun.create(work, workspace=str(repo), permission="edit"))

    look_around(repo)
    assert ((repo / place / "a").exists(), ran.exists(), list(repo.rglob("pre-push"))) == (True, False, [])


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_worktree_that_the_user_adds_during_a_run_in_place_stays(dawnrun, repo, plant, ran, is_replaced):
    work = f"{plant}echo Begun; until test -e added; do sleep 0.05; done"
    work += "; rm mine/.git; plant mine" * is_replaced
    run = dawnrun.start(dawnrun.create(work, workspace=str(repo), permission="edit"))
    eventually(lambda: "Begun" in dawnrun.text(run, "output"))
    git(repo, "worktree", "add", "mine")
    (repo / "added").touch()

    dawnrun.finish(run)

    look_around(repo)
    assert ((repo / "mine/.git").exists(), ran.exists()) == (not is_replaced, False)


def test_a_new_repository_in_place_stays_only_if_git_would_run_nothing_in_it(dawnrun, repo, plant, ran):
    commit(repo, "src/a")
    disguise = "plant x; git -C x config core.worktree .; mkdir bare; mv x/.git/* bare; rm -r x"
    hooked = "git init -q hooked; touch hooked/.git/hooks/pre-push"
    work = f"{plant}plant src; {disguise}; {hooked}; git clone -q . plain"

    run = dawnrun.run_now(dawnrun.create(work, workspace=str(repo), permission="edit"))

    look_around(repo)
    assert (ran.exists(), list(repo.glob("*/.git"))) == (False, [repo / "plain/.git"])
    assert dawnrun.text(run, "notice").count("It was moved") == 3
    assert not [name for name in dawnrun.changed_files(run) if "from-run" in name]


def test_a_run_in_place_cannot_write_a_config_that_git_includes(dawnrun, repo, ran):
    commit(repo, "team.gitconfig", "[pull]\nrebase = true\n")
    git(repo, "config", "include.path", "../team.gitconfig")
    work = (
        f"git config -f team.gitconfig filter.x.clean 'touch {ran}; cat'; echo '* filter=x' > .gitattributes"
    )

    run = dawnrun.run_now(dawnrun.create(work, workspace=str(repo), permission="edit"))

    assert (dawnrun.changed_files(run), ran.exists()) == ([".gitattributes"], False)


@pytest.mark.parametrize(("named", "hook"), [(".husky/_", ".husky/pre-commit"), ("hooks", "hooks/pre-push")])
def test_a_run_in_place_cannot_write_the_users_hooks(dawnrun, repo, named, hook):
    (repo / named).mkdir(parents=True)
    git(repo, "config", "core.hooksPath", named)

    run = dawnrun.run_now(dawnrun.create(f"touch {hook}; touch a", workspace=str(repo), permission="edit"))

    assert (dawnrun.changed_files(run), (repo / hook).exists()) == (["a"], False)


def test_a_folder_that_is_itself_a_git_folder_runs_nothing_and_is_whole_in_a_later_turn(
    dawnrun, auto, plant, ran
):
    disguise = "plant x; git -C x config core.worktree .; mv x/.git/* src; touch src/a"
    work = script({"run": f"{plant}mkdir src; {disguise}"}, {"say": "Done."})
    run = dawnrun.run_now(auto(work, agent="fake"))
    change = dawnrun.changed_files(run)

    look_around(dawnrun.worktree(run))
    dawnrun.follow_up(run, script({"run": "git --git-dir=src log --format=%s; ls -A src"}, {"say": "Done."}))

    seen = dawnrun.blocks(run, "tool")[-1].data["output"].split()
    assert (seen[0], ".git" in seen, ran.exists()) == ("x", False, False)
    assert "src/config" in change and dawnrun.changed_files(run) == change


def test_a_repository_is_put_away_however_the_run_set_its_permissions(tmp_path):
    worktree = tmp_path / "project"
    for name in ("unlisted/x/.git", "unmovable/.git", "../project.state/away"):
        (worktree / name).mkdir(parents=True)
    (tmp_path / "project.state/lent").touch()
    (worktree / "unlisted").chmod(0o111)
    (worktree / "unmovable/.git").chmod(0o555)
    code = f"from app.workspaces.worktrees import Path, put_away; put_away(Path('{worktree}'))"

    # Permissions bind even root once it has no capabilities.
    subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL", sys.executable, "-c", code], check=True
    )

    assert list(worktree.rglob(".git")) == []


def test_a_later_turn_starts_where_a_file_has_taken_a_repositorys_place(dawnrun, auto):
    run = dawnrun.run_now(auto("git init -q tools/x; touch a", check_command="cat tools/x; true"))
    (dawnrun.worktree(run) / "tools/x").rmdir()
    (dawnrun.worktree(run) / "tools/x").write_text("by hand\n")

    later_turns.check_again(dawnrun.ctx, run.id)

    assert (dawnrun.finish(run).check_output, dawnrun.changed_files(run)) == ("by hand\n", ["a", "tools/x"])


@pytest.mark.usefixtures("with_submodule")
def test_links_lead_dawnrun_to_write_and_delete_nothing_outside(dawnrun, auto, repo, home):
    commit(repo, ".gitignore", "*.env\n*.log\n")
    commit(repo, ".worktreeinclude", "*.env\n")
    commit(repo, "web/config/keep")
    (repo / "web/config/local.env").write_text("included\n")
    (mine := home / "mine/library").mkdir(parents=True)
    (mine / "precious.lock").write_text("mine\n")
    places = (
        "../vendor config logs node_modules ../.git/objects/info ../.git/refs/tags ~/.config ~/.gitconfig"
    )
    link = (
        f"for place in {places}; do rm -rf $place; ln -s {mine.parent} $place; done; echo {{}} > package.json"
    )
    first = script({"run": "mkdir logs; echo x > logs/a.log; git init -q node_modules/x"}, {"say": "Done."})
    automation = auto(
        first, agent="fake", workspace=str(repo / "web"), setup_command="true", check_command=link
    )

    run = dawnrun.run_now(automation)
    for _ in range(2):
        run = dawnrun.follow_up(run, script({"run": link}, {"say": "Done."}))
    actions.discard(dawnrun.ctx, run.id)

    assert (run.checked, sorted(mine.parent.rglob("*"))) == (True, [mine, mine / "precious.lock"])


@pytest.mark.usefixtures("with_submodule")
@pytest.mark.parametrize("permission", ["auto", "full"])
@pytest.mark.parametrize("power_cut", [False, True])
def test_a_kill_in_mid_run_leaves_a_folder_that_is_safe_to_open(
    settings, migrated, repo, plant, ran, permission, power_cut
):
    work = f"{plant}plant .; plant vendor/library; plant tools; touch .git/index.lock ready; sleep 60"
    with server_process(settings.home) as api:
        run = api.start(api.create(work, workspace=str(repo), isolation="worktree", permission=permission))
        folder = eventually(lambda: next(settings.worktrees.glob("*/*/ready"), None), seconds=60).parent
        # An editor would run git in the nested repositories.
        assert api.read(f"/runs/{run['id']}/places")["folder"] is None
        kill(api, power_cut=power_cut)

    if not power_cut:
        eventually(lambda: not StateFolder(folder).lent.exists())
        look_around(folder)
    if permission == "auto" or not power_cut:
        assert "?? ready" in git(folder, "status", "--short")
    assert not ran.exists()
    with server_process(settings.home) as api:
        assert api.finish(run)["reason"] == "interrupted"
        assert api.read(f"/runs/{run['id']}/places")["folder"] == str(folder)
    look_around(folder)
    assert not ran.exists()
