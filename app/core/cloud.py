"""Automations that GitHub's cloud agent runs."""

from typing import Literal

from app.core.fields import Repository, Shape, Words

Owner = Literal["personal", "shared"]


class CloudTarget(Shape):
    repository: Repository
    # Personal runs act as their creator; shared ones as the Copilot app. GitHub fixes this at creation.
    owner: Owner = "personal"
    # Ids from the repository's tool catalog.
    tools: tuple[Words, ...] = ()
