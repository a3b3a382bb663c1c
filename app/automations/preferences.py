"""Reads and changes the preferences that apply to all automations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.context import Context
from app.core.permissions.policy import Policy
from app.core.preferences import Preferences
from app.core.problems import Invalid
from app.store import automations, preferences
from app.system import alerts
from app.system.policy_files import load_policy
from app.system.settings import save_settings


@dataclass(frozen=True)
class PolicyState:
    in_force: bool
    problem: str | None = None
    needing_intent: tuple[str, ...] = ()


def read(ctx: Context) -> Preferences:
    with ctx.db.read() as tx:
        return preferences.read(tx)


def change(ctx: Context, **changes: Any) -> None:
    with ctx.db.write() as tx:
        preferences.change(tx, **changes)


def add_alert_address(ctx: Context, address: str) -> None:
    alerts.check_address(address)
    with ctx.db.write() as tx:
        preferences.change(
            tx, alert_addresses=[*dict.fromkeys((*preferences.read(tx).alert_addresses, address))]
        )


def remove_alert_address(ctx: Context, number: int) -> None:
    with ctx.db.write() as tx:
        addresses = preferences.read(tx).alert_addresses
        preferences.change(tx, alert_addresses=addresses[:number] + addresses[number + 1 :])


def policy_state(ctx: Context) -> PolicyState:
    try:
        policy = load_policy(ctx.settings.home)
    except Invalid as unreadable:
        return PolicyState(in_force=True, problem=str(unreadable))
    with ctx.db.read() as tx:
        workspaces = automations.recent_workspaces(tx, limit=None)
    held = [workspace for workspace in workspaces if policy.needs_intent(Path(workspace).resolve())]
    return PolicyState(in_force=policy != Policy(), needing_intent=tuple(held))


def write_intent(ctx: Context, workspace: str, intent: str) -> None:
    if not intent.strip():
        raise Invalid(
            "The intent is empty. Say what automations should do in this repository.", field="intent"
        )
    with ctx.db.write() as tx:
        preferences.change(tx, intents=preferences.read(tx).intents | {workspace: intent.strip()})


def set_model(ctx: Context, *, model: str, url: str, key: str) -> None:
    """Saves the built-in agent's model settings.

    An empty key keeps the saved one, unless the address changes: a key must not go to another server.
    """
    changes = {"model": model, "model_url": url}
    if key or url.rstrip("/") != (ctx.settings.model_url or ""):
        changes["model_key"] = key
    saved = save_settings(ctx.settings.home, changes)
    ctx.settings = ctx.settings.model_copy(update={name: getattr(saved, name) for name in changes})
