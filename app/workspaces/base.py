"""Fetches a branch, and chooses the commit at which a run starts."""

from dataclasses import dataclass, replace

from app.core.text.formatting import counted
from app.system.git import Git, GitFailed
from app.workspaces.repository import Repository


@dataclass(frozen=True)
class Base:
    commit: str
    note: str | None = None
    # Why the remote could not be asked, so that there may be newer commits.
    stale_because: str | None = None

    @property
    def warning(self) -> str | None:
        fix = "The base may be stale: newer commits were not seen. Check the network and git's sign-in."
        return self.stale_because and f"{self.stale_because} {fix}"


@dataclass(frozen=True)
class Upstream:
    remote: str
    branch: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"


@dataclass(frozen=True)
class Fetched:
    # The remote's tip as far as it is known. None if the remote has no such branch.
    commit: str | None = None
    failure: str | None = None


def fetch_base(repository: Repository, base_branch: str | None) -> Base:
    """Fetches a branch and returns the remote's tip, unless the local branch has all of it and more."""
    git = repository.git
    branch = base_branch or git("branch", "--show-current")
    local = repository.tip(branch) if branch else git.commit("HEAD")
    upstream = upstream_of(repository, branch)
    fetched = fetch(repository, upstream) if upstream else Fetched()
    if local and fetched.commit:
        base = _choose(git, local, fetched.commit, branch=branch, upstream=str(upstream))
        return replace(base, stale_because=fetched.failure)
    if commit := local or fetched.commit or git.commit(branch):
        unpublished = upstream and local and not fetched.failure
        note = f"There is no {upstream}, so the local branch is the base." if unpublished else None
        return Base(commit, note, fetched.failure)
    raise GitFailed(
        f"{repository.top} has no commit on {branch or 'HEAD'}.",
        "Commit to that branch, or edit the automation and choose another base branch.",
    )


def fetch_upstream_tip(repository: Repository) -> Base:
    """Fetches the tip of what the checked-out branch follows, or HEAD where it follows nothing."""
    upstream = upstream_of(repository, repository.git("branch", "--show-current"))
    fetched = fetch(repository, upstream) if upstream else Fetched()
    behind = fetched.commit and repository.git.ask("rev-list", "-1", f"HEAD..{fetched.commit}", "--")
    note = f"They are from {upstream}, which the checkout is behind: read files with `git show`."
    return Base(fetched.commit or "HEAD", note if behind else None, fetched.failure)


def upstream_of(repository: Repository, branch: str) -> Upstream | None:
    git, config = repository.git, repository.config
    remote = repository.remote_for(branch)
    if remote and config.get(f"branch.{branch}.remote") == remote:
        return Upstream(remote, config.get(f"branch.{branch}.merge", branch).removeprefix("refs/heads/"))
    if not repository.remotes or git.ask("check-ref-format", f"refs/heads/{branch}") is None:
        return None
    named_remote, _, rest = branch.partition("/")
    if rest and named_remote in repository.remotes and not repository.tip(branch):
        return Upstream(named_remote, rest)
    return Upstream(remote, branch) if remote else None


def fetch(repository: Repository, upstream: Upstream) -> Fetched:
    tracking = f"refs/remotes/{upstream}"
    try:
        repository.fetch(upstream.remote, f"+refs/heads/{upstream.branch}:{tracking}")
    except GitFailed as failure:
        if "couldn't find remote ref" in failure.cause:
            return Fetched()
        why = f"{upstream} could not be fetched. {failure.cause}"
        return Fetched(repository.git.commit(tracking), why)
    return Fetched(repository.git.commit(tracking))


def _choose(git: Git, local: str, theirs: str, *, branch: str, upstream: str) -> Base:
    if local == theirs:
        return Base(theirs)
    ahead, behind = git.count(f"{theirs}..{local}"), git.count(f"{local}..{theirs}")
    if ahead and behind:
        left_out = f"The base is {upstream}, without your {counted(ahead, 'commit')}."
        return Base(theirs, f"{branch} and {upstream} have diverged. {left_out}")
    if ahead:
        return Base(local, f"The base is your {branch}, {counted(ahead, 'commit')} ahead of {upstream}.")
    return Base(theirs, f"The base is {upstream}, {counted(behind, 'commit')} ahead of your {branch}.")
