"""Names groups, and the automations in them."""

import secrets
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

MOST_MEMBERS = 1000


def new_group_id() -> str:
    return secrets.token_hex(6)


def member_title(name: str, workspace: str) -> str:
    """The members of a group share a name, so lists tell them apart by their folders."""
    return f"{name} ({PurePath(workspace).name or workspace})"


def title_of(automation: Mapping[str, Any]) -> str:
    """The name to show for an automation that the API has returned."""
    name: str = automation["name"]
    return member_title(name, automation["workspace"]) if automation["group_id"] else name
