"""Real git repositories that owe nothing to the developer's own configuration."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ.get("PATH", os.defpath),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(repo, *args, at=None):
    """Return git's output, stripped. `at` dates any commit that it makes."""
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], at.isoformat()) if at else {}
    done = subprocess.run(
        ["git", *map(str, args)], cwd=repo, env=ENVIRONMENT | dates, capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr or done.stdout
    return done.stdout.strip()


def make_repository(path, *, empty=False):
    """A repository on `main`, with README.md in one commit unless it is `empty`."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    if not empty:
        commit(path, "README.md", "# Project\n", "Start the project")
    return path


def commit(repo, name, text=None, message=None, *, at=None):
    file = Path(repo, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{name}\n" if text is None else text)
    git(repo, "add", "--", name)
    git(repo, "commit", "--quiet", "--allow-empty", "--message", message or f"Add {name}", at=at)
    return git(repo, "rev-parse", "HEAD")


def add_remote(repo, path):
    """Make a bare `origin` at `path`, which the current branch is pushed to and tracks."""
    git(repo, "init", "--quiet", "--bare", "--initial-branch=main", path)
    git(repo, "remote", "add", "origin", path)
    git(repo, "push", "--quiet", "--set-upstream", "origin", "HEAD")
    return Path(path)


def clone(remote, path):
    git(remote, "clone", "--quiet", remote, path)
    return Path(path)
