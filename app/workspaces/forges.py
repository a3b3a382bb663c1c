"""Opens a draft request on GitLab, Gitea or Forgejo with git's push options.

An address does not tell which of them a remote is, but its reply to a push does.
"""

import re
from base64 import b64encode
from typing import NamedTuple

from app.core.problems import Conflict
from app.core.text.formatting import head_and_tail
from app.core.text.mentions import for_github, for_gitlab
from app.system.git import GitFailed
from app.workspaces import branches
from app.workspaces.base import Upstream
from app.workspaces.repository import Repository

# A push option holds 64 KiB, of UTF-8 or of its Base64.
DESCRIPTION_CHARACTERS = 10_000
_GITEAS_OFFER = "Create a new pull request for"
_REQUEST = re.compile(r"https?://\S+/(pulls|merge_requests)/\d+(?!\S)")


class Request(NamedTuple):
    base: str
    title: str
    description: str


def push(repository: Repository, target: Upstream, request: Request, *, is_open: bool) -> str | None:
    """Pushes a branch, and opens or updates its request. Returns its address, if the remote has named one."""
    title = for_github(request.title, is_markdown=False)
    text = for_github(head_and_tail(request.description, DESCRIPTION_CHARACTERS))
    # GitLab reads options only with the push that moves the branch, and Gitea ignores them.
    # They would undo the edits to a request that is open.
    options = [] if is_open else _for_gitlab(request.base, title, text)
    try:
        reply = branches.push(repository, target.remote, target.branch, *options)
    except GitFailed as failure:
        if "does not support push options" not in failure.cause:
            raise
        reply = branches.push(repository, target.remote, target.branch)
    if _GITEAS_OFFER in reply:
        reply = _push_for_review(repository, target, request.base, title, text)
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
        return branches.push(repository, target.remote, target.branch, *options, to=f"refs/for/{base}")
    except GitFailed as failure:
        # Another attempt would find the branch pushed, and so get no offer.
        raise Conflict(f"{target} is pushed. Open its pull request by hand, since {failure.cause}") from None
