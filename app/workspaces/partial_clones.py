"""Fetches ahead what a partial clone would fetch on demand, which it cannot do inside a sandbox."""

import re

from app.system.git import GitFailed
from app.workspaces.repository import Repository

MOST_OBJECTS = 20_000
AT_ONCE = 2_000
FIX = "`git log -p` and `git blame` may fail on older commits. `git fetch --refetch --no-filter` ends that."


def fetch_missing_files(repository: Repository, commit_range: str) -> str | None:
    """Fetches both sides of each change in the range. Returns a note on what may still be missing."""
    git = repository.git
    promisors = git.ask("config", "--type=bool", "--get-regexp", r"^remote\..*\.promisor$") or ""
    if not (remote := re.search(r"(?m)^remote\.(.+)\.promisor true$", promisors)):
        return None
    try:
        missing = _missing_objects(repository, commit_range.split())
        fetching = git.using("fetch.negotiationAlgorithm=noop")
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--", remote[1])
        with repository.fetching():
            for start in range(0, min(len(missing), MOST_OBJECTS), AT_ONCE):
                fetching.online("fetch", *options, *missing[start : start + AT_ONCE])
    except GitFailed as failure:
        return f"This is a partial clone, and its missing files could not be fetched. {failure.cause} {FIX}"
    return f"This is a partial clone, and the sandbox keeps git from fetching more of it. {FIX}"


def _missing_objects(repository: Repository, revisions: list[str]) -> list[str]:
    git = repository.git
    if not (commits := git("rev-list", *revisions, "--") if revisions else ""):
        return []
    # This needs only trees, which a treeless clone fetches as it goes.
    options = ("--stdin", "-r", "-m", "--root", "--raw", "--no-renames", "--no-abbrev", "--no-commit-id")
    changes = git("diff-tree", *options, stdin=f"{commits}\n".encode())
    wanted = {blob for pair in re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+) ", changes) for blob in pair}
    # Unlike any question about one object, this lists what is missing without fetching it.
    ends = git("rev-list", "--parents", *revisions, "--").split()
    listing = git(
        "rev-list", "--objects", "--missing=print", "--no-walk", "--stdin", stdin="\n".join(ends).encode()
    )
    return [line[1:] for line in listing.splitlines() if line.startswith("?") and line[1:] in wanted]
