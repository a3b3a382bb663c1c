"""A run in the workspace itself cannot read the credentials that lie in it."""

import pytest

from app.runs import approvals
from app.workspaces import credentials
from tests.support.repositories import commit, git, make_repository


@pytest.mark.parametrize("permission", ["read-only", "edit"])
def test_ignored_credentials_and_passwords_in_the_config_are_hidden(dawnrun, repo, permission):
    commit(repo, ".gitignore", ".env*\nlocal/\n*.pem\n*.log\n")
    commit(repo, "secrets.yaml", "tracked\n")
    hidden = [".env", ".env.production", "api/.env", "local/credentials.json", "local/a/deploy.pem"]
    for name in (*hidden, ".env.example", "build.log", "local/notes.txt"):
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text("PASSWORD\n" if name in hidden else "plain\n")
    git(repo, "remote", "add", "mirror", "https://me:PASSWORD@example.invalid/a.git")
    git(repo, "config", "http.https://example.invalid/.extraHeader", "Authorization: PASSWORD")
    look = "grep -rlE 'PASSWORD|plain|tracked' . 2>/dev/null | sort; git remote get-url mirror"

    run = dawnrun.run_now(dawnrun.create(look, workspace=str(repo), permission=permission))

    readable = ["./.env.example", "./build.log", "./local/notes.txt", "./secrets.yaml"]
    assert run.output.split() == [*readable, "https://example.invalid/a.git"]
    assert "PASSWORD" in (repo / ".git/config").read_text()


def test_a_hidden_file_is_one_click_from_allowed(dawnrun, repo):
    commit(repo, ".gitignore", ".env\n")
    (repo / ".env").write_text("PORT=1\n")
    automation = dawnrun.create('cat "$PWD/.env"', workspace=str(repo))

    approvals.allow_refused(dawnrun.ctx, dawnrun.run_now(automation).id)

    assert dawnrun.run_now(automation).output == "PORT=1\n"


def test_a_file_that_is_named_without_its_folder_is_one_click_from_allowed_too(dawnrun, repo):
    commit(repo, ".gitignore", ".env\n")
    (repo / ".env").write_text("PORT=1\n")

    run = dawnrun.run_now(dawnrun.create("cat .env", workspace=str(repo)))

    assert [each.subject for each in run.refusals] == [str(repo / ".env")]


@pytest.mark.parametrize("isolation", ["folder", "worktree"])
@pytest.mark.parametrize("file", [".git/private", "team.gitconfig"])
def test_a_password_in_an_included_config_is_hidden(dawnrun, repo, isolation, file):
    git(repo, "config", "include.path", repo / file)
    git(repo, "config", "--file", file, "remote.mirror.url", "https://me:PASSWORD@example.invalid/a.git")
    git(repo, "config", "--file", file, "url.https://PASSWORD@example.invalid/.insteadOf", "example:")
    look = f"git config --list; cat {repo / file}; git remote get-url mirror"

    run = dawnrun.run_now(dawnrun.create(look, workspace=str(repo), isolation=isolation))

    assert ("PASSWORD" in run.output, run.output.split()[-1]) == (False, "https://example.invalid/a.git")


def test_a_submodules_ignored_credentials_are_hidden(dawnrun, repo, home):
    commit(library := make_repository(home / "library"), ".gitignore", ".env\n")
    commit(library, "tokens.py", "tracked\n")
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
    (repo / "vendor/.env").write_text("PASSWORD\n")

    run = dawnrun.run_now(
        dawnrun.create("cat vendor/.env vendor/*.py 2>/dev/null; true", workspace=str(repo))
    )

    assert run.output == "tracked\n"


def test_more_credentials_than_can_be_hidden_start_nothing(dawnrun, repo, monkeypatch):
    monkeypatch.setattr(credentials, "MOST_FILES", 2)
    commit(repo, ".gitignore", "*.pem\n")
    for name in "abc":
        (repo / f"{name}.pem").write_text("PASSWORD\n")

    run = dawnrun.run_now(dawnrun.create("cat *.pem", workspace=str(repo)))

    assert (run.reason, run.output) == ("workspace_error", None)
    assert "choose a worktree" in run.message


def test_guarding_a_nested_clone_uncovers_nothing(dawnrun, repo, home):
    commit(repo, ".gitignore", "secrets/\n")
    (make_repository(repo / "secrets") / ".git/description").write_text("PASSWORD\n")
    (make_repository(home / "private") / ".git/description").write_text("PASSWORD\n")
    (repo / "link").mkdir()
    (repo / "link/.git").symlink_to(home / "private/.git")
    look = "cat secrets/.git/description link/.git/description 2>/dev/null; echo end"

    assert dawnrun.run_now(dawnrun.create(look, workspace=str(repo), permission="edit")).output == "end\n"


def test_credentials_are_hidden_at_any_depth_and_in_a_nested_clone(dawnrun, repo):
    commit(repo, ".gitignore", "local/\ndist/\nvenv/\n")
    commit(clone := make_repository(repo / "tools/clone"), ".gitignore", ".env\n")
    commit(clone, "tokens.py", "plain\n")
    git(clone, "remote", "add", "mirror", "https://me:PASSWORD@example.invalid/a.git")
    deep = "a/b/c/d/e/f/g"
    hidden = [
        f"local/{deep}/.env",
        f"local/{deep}/secrets.py",
        f"dist/{deep}/tokens.json",
        "tools/clone/.env",
    ]
    plain = [f"dist/{deep}/token.js", "tools/clone/tokens.py", "venv/lib/a.pem", "venv/pyvenv.cfg"]
    for name in (*hidden, *plain):
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text("PASSWORD\n" if name in hidden else "plain\n")

    look = "grep -rlE 'PASSWORD|plain' * 2>/dev/null | sort"

    assert dawnrun.run_now(dawnrun.create(look, workspace=str(repo))).output.split() == plain


def test_in_a_folder_of_repositories_what_they_track_stays_readable(dawnrun, tmp_path):
    commit(make_repository(tmp_path / "code/one"), "tokens.py", "plain\n")
    (tmp_path / "code/.env").write_text("PASSWORD\n")

    run = dawnrun.run_now(
        dawnrun.create("cat .env one/*.py 2>/dev/null; true", workspace=str(tmp_path / "code"))
    )

    assert run.output == "plain\n"
