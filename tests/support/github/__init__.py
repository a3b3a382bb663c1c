"""A stateful stand-in for GitHub on loopback.

with FakeGitHub() as hub:
    repo = hub.repo("acme/widgets")
    number = repo.open_issue("It crashes", by="ada")
    hub.lose_reply("POST /comments")
    ...  # Point Dawnrun at hub.url with hub.token, or use hub.client().

Leaving the block fails the test if a request or a reply broke GitHub's published schemas.
"""

from tests.support.github.server import FakeGitHub
from tests.support.github.world import COPILOT, ME

__all__ = ["COPILOT", "ME", "FakeGitHub"]
