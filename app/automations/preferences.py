"""Reads and changes the preferences that apply to all automations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.agents.builtin.config import provider_of
from app.context import Context
from app.core.permissions.policy import Policy
from app.core.preferences import Preferences
from app.core.problems import Conflict, Invalid
from app.store import automations, preferences
from app.system.policy_files import load_policy
from app.system.settings import save_settings, set_by_environment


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


def set_model(ctx: Context, *, model: str, url: str, key: str, keep_key: bool | None = None) -> None:
    """Saves the built-in agent's model settings.

    An empty key keeps the saved one. If the address or the provider changes, `keep_key` must say whether
    it does: a key should neither go to another server nor be erased without the user's word.
    """
    old, changes = ctx.settings, {"model": model, "model_url": url}
    before = old.model_url or provider_of(old.model or "")
    moves = bool(before or url) and before != (url.rstrip("/") or provider_of(model))
    if set_by_environment("model_key") and (keep_key is False or (key and moves and not keep_key)):
        raise Conflict("DAWNRUN_MODEL_KEY is set, and would go to the new address. Change it there.")
    if moves and keep_key is None and old.model_key and key in ("", old.model_key.get_secret_value()):
        raise Invalid(
            "The saved key was for the old address. Type the new server's key, or say what to do with it.",
            field="model_key",
        )
    if key or keep_key is False:
        changes["model_key"] = "" if keep_key is False else key
    saved = save_settings(ctx.settings.home, changes)
    ctx.settings = ctx.settings.model_copy(update={name: getattr(saved, name) for name in changes})
