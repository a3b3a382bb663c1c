"""The commit at which a worktree starts."""

from dataclasses import dataclass
from pathlib import Path

from app.workspaces.git import Git, GitFailed
from app.workspaces.repository import Repository


@dataclass(frozen=True)
class Base:
    commit: str
    note: str | None = None


@dataclass(frozen=True)
class _Upstream:
    remote: str
    branch: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"


def fetch_base(folder: Path, base_branch: str | None) -> Base:
    """The remote's tip, fetched first, unless the local branch has all of it and more."""
    repository = Repository.at(folder)
    git = repository.git
    branch = base_branch or git("branch", "--show-current")
    local = git.commit(f"refs/heads/{branch}" if branch else "HEAD")
    upstream = _upstream(repository, branch, is_local=bool(local))
    theirs, warning = _fetch(repository, upstream) if upstream else (None, None)
    if local and theirs:
        base = _choose(git, local, theirs, branch=branch, upstream=str(upstream))
        return Base(base.commit, " ".join(filter(None, [warning, base.note])) or None)
    if commit := local or theirs or git.commit(branch):
        return Base(commit, warning)
    raise GitFailed(
        f"{folder} has no commit on {branch or 'HEAD'}.",
        "Commit to that branch, or edit the automation and choose another base branch.",
    )


def _upstream(repository: Repository, branch: str, *, is_local: bool) -> _Upstream | None:
    git = repository.git
    if git.ask("check-ref-format", f"refs/heads/{branch}") is None:
        return None
    named_remote, _, rest = branch.partition("/")
    if not is_local and rest and named_remote in git("remote").splitlines():
        return _Upstream(named_remote, rest)
    if not (remote := repository.remote_for(branch)):
        return None
    follows_it = git.ask("config", "--get", f"branch.{branch}.remote") == remote
    tracked = git.ask("config", "--get", f"branch.{branch}.merge") if follows_it else None
    return _Upstream(remote, (tracked or branch).removeprefix("refs/heads/"))


def _fetch(repository: Repository, upstream: _Upstream) -> tuple[str | None, str | None]:
    """The remote's tip as far as it is known, and a warning if that may not be far enough."""
    tracking = f"refs/remotes/{upstream}"
    # An empty refmap keeps a configured refspec from moving the user's own branches.
    options = ("--quiet", "--refmap=", "--no-tags", "--no-prune", "--no-write-fetch-head")
    refspec = f"+refs/heads/{upstream.branch}:{tracking}"
    try:
        with repository.lock:
            repository.git.without_programs().online(
                "fetch", *options, "--no-recurse-submodules", "--", upstream.remote, refspec
            )
    except GitFailed as failure:
        if "couldn't find remote ref" in failure.cause:
            return None, f"{upstream.remote} has no branch {upstream.branch}, so the local one is the base."
        warning = f"{upstream} could not be fetched, so the base may be stale. {failure.cause}"
        return repository.git.commit(tracking), warning
    return repository.git.commit(tracking), None


def _choose(git: Git, local: str, theirs: str, *, branch: str, upstream: str) -> Base:
    ahead, behind = git.count(f"{theirs}..{local}"), git.count(f"{local}..{theirs}")
    if ahead and behind:
        left_out = f"The base is {upstream}, without your {_commits(ahead)}."
        return Base(theirs, f"{branch} and {upstream} have diverged. {left_out}")
    if ahead:
        return Base(local, f"The base is your {branch}, {_commits(ahead)} ahead of {upstream}.")
    if behind:
        return Base(theirs, f"The base is {upstream}, {_commits(behind)} ahead of your {branch}.")
    return Base(theirs)


def _commits(count: int) -> str:
    return "1 commit" if count == 1 else f"{count} commits"
