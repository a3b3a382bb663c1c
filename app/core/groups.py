"""Names groups, and the automations in them."""

import secrets
from pathlib import PurePath


def new_group_id() -> str:
    return secrets.token_hex(6)


def title_of(name: str, workspace: str | None, group_id: str | None) -> str:
    """The members of a group share a name, so lists tell them apart by their folders."""
    return f"{name} ({PurePath(workspace).name or workspace})" if group_id and workspace else name
