"""Pushes a change's branch, and on GitLab, Gitea or Forgejo opens a draft request with git's push options.

An address does not tell which of them a remote is, but its reply to a push does.
"""

import re
from base64 import b64encode

from app.core.problems import Conflict, Unavailable
from app.core.runs.steps import says_remote_is_away
from app.core.text.formatting import counted, head_and_tail
from app.core.text.mentions import for_github, for_gitlab
from app.system.git import GitFailed
from app.workspaces.base import Upstream, fetch, upstream_of
from app.workspaces.repository import Repository

# A push option holds 64 KiB, of UTF-8 or of its Base64.
DESCRIPTION_CHARACTERS = 10_000
_GITEAS_OFFER = "Create a new pull request for"
_REQUEST = re.compile(r"https?://\S+/(pulls|merge_requests)/\d+(?!\S)")


def published_base(repository: Repository, base_branch: str, base: str) -> Upstream:
    """Returns the remote branch for a pull request to be against. It must have the run's base."""
    if not (upstream := upstream_of(repository, base_branch)):
        raise Conflict(f"{repository.top} has no remote to push to. Add one named origin.")
    fetched = fetch(repository, upstream)
    if fetched.commit and not (unpushed := repository.git.count(f"{fetched.commit}..{base}")):
        return upstream
    if fetched.failure and says_remote_is_away(fetched.failure):
        raise Unavailable(f"{fetched.failure} Check the network, then try again.")
    if fetched.failure:
        raise Conflict(f"{fetched.failure} Check that git can sign in to the remote without a prompt.")
    cause = (
        f"The run began on {counted(unpushed, 'commit')} of {base_branch} that {upstream} lacks, "
        "and a pull request would publish them"
        if fetched.commit
        else f"There is no {upstream} for a pull request to be against"
    )
    raise Conflict(f"{cause}. Nothing was pushed. Push {base_branch} first, or keep the change as a branch.")


def push(repository: Repository, target: Upstream, *options: str, to: str = "") -> str:
    """Pushes a branch with these push options, never by force, and returns the remote's reply."""
    flags = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
    git, remote, ref = repository.git, target.remote, f"refs/heads/{target.branch}"
    # Git LFS leaves this to a hook, and hooks are off.
    if "filter.lfs.clean" in repository.config and any(repository.common_dir.glob("lfs/objects/*")):
        git.online("lfs", "push", "--", remote, ref)
    given = (f"--push-option={option}" for option in options)
    try:
        reply = git.online("push", *flags, *given, "--", remote, f"{ref}:{to or ref}")
    except GitFailed as failure:
        if "[rejected]" in failure.cause:
            raise Unavailable(f"Someone else has just pushed to {target.branch}.") from None
        raise
    # Git does this itself, except in a clone of a single branch.
    git("update-ref", f"refs/remotes/{target}", ref)
    return reply


def push_with_request(
    repository: Repository, target: Upstream, base: str, title: str, text: str, *, is_open: bool
) -> str | None:
    """Pushes a branch, and opens or updates its request. Returns its address, if the remote has named one."""
    title = for_github(title, is_markdown=False)
    text = for_github(head_and_tail(text, DESCRIPTION_CHARACTERS))
    # GitLab reads options only with the push that moves the branch, and Gitea ignores them.
    # They would undo the edits to a request that is open.
    options = [] if is_open else _for_gitlab(base, title, text)
    try:
        reply = push(repository, target, *options)
    except GitFailed as failure:
        if "does not support push options" not in failure.cause:
            raise
        reply = push(repository, target)
    if _GITEAS_OFFER in reply:
        reply = _push_for_review(repository, target, base, title, text)
    return found[0] if (found := _REQUEST.search(reply)) else None


def _for_gitlab(base: str, title: str, text: str) -> list[str]:
    # An option is one line, in which GitLab reads \n as a line break.
    description = r"\n".join(for_gitlab(text).splitlines())
    options = ("create", "draft", f"target={base}", f"title={title}", f"description={description}")
    return [f"merge_request.{option}" for option in options]


def _push_for_review(repository: Repository, target: Upstream, base: str, title: str, text: str) -> str:
    """Pushes to the ref from which Gitea and Forgejo make a pull request, one for each topic."""
    description = "{base64}" + b64encode(text.encode()).decode()
    options = f"topic={target.branch}", f"title=WIP: {title}", f"description={description}"
    try:
        return push(repository, target, *options, to=f"refs/for/{base}")
    except GitFailed as failure:
        # Another attempt would find the branch pushed, and so get no offer.
        raise Conflict(f"{target} is pushed. Open its pull request by hand, since {failure.cause}") from None
