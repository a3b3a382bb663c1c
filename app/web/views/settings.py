"""The Settings view and its actions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Path, Request, Response

from app.automations import alert_addresses, preferences
from app.core.definition import LOCAL_HOST
from app.core.preferences import AlertKind
from app.core.text.formatting import shorten
from app.hosts import inventory
from app.machine.agents import try_built_in_model
from app.maintenance import stray_worktrees
from app.outbox import alert_delivery, alerting
from app.runs.execution import budgets
from app.system import secret_store
from app.system.settings import set_by_environment
from app.web.layout import page
from app.web.rendering import Ctx, FormText, Search, action_result, fragment

router = APIRouter(prefix="/settings")


@router.get("")
def show_settings(request: Request, ctx: Ctx) -> Response:
    chosen = preferences.read(ctx)
    with ctx.db.read() as tx:
        used, undelivered = budgets.used_today(ctx, tx), alerting.failed_deliveries(tx)
    return page(
        request,
        "settings/settings.html",
        settings=ctx.settings,
        set_by_environment=set_by_environment,
        chosen=chosen,
        agents=inventory.agents(ctx, LOCAL_HOST),
        sandbox=inventory.sandbox(ctx, LOCAL_HOST),
        used=used,
        strays=stray_worktrees.strays(ctx),
        addresses=alert_addresses.listed(ctx),
        undelivered=undelivered,
        secret_names=secret_store.names(ctx.folder),
        policy=preferences.policy_state(ctx),
    )


@router.post("/pause/{to}")
def pause(ctx: Ctx, to: Literal["on", "off"]) -> Response:
    preferences.change(ctx, paused=to == "on")
    return action_result()


@router.post("/stay-awake")
def choose_to_stay_awake(ctx: Ctx, stay_awake: FormText = "") -> Response:
    preferences.change(ctx, stay_awake=bool(stay_awake))
    return action_result(say="Saved.")


@router.post("/model")
def save_model(
    ctx: Ctx,
    model: FormText = "",
    model_url: FormText = "",
    model_key: FormText = "",
    keep_key: Annotated[bool | None, Form()] = None,
    test: FormText = "",
) -> Response:
    preferences.set_model(
        ctx, model=model.strip(), url=model_url.strip(), key=model_key.strip(), keep_key=keep_key
    )
    return action_result(
        say=f"The model answered: {shorten(try_built_in_model(ctx), 200)}" if test else "Saved."
    )


@router.post("/budget")
def save_budget(ctx: Ctx, runs: FormText = "", tokens: FormText = "", usd: FormText = "") -> Response:
    preferences.change(ctx, budget={"runs": runs or None, "tokens": tokens or None, "usd": usd or None})
    return action_result(say="Saved.")


@router.post("/retention")
def save_retention(ctx: Ctx, retention_days: FormText = "") -> Response:
    preferences.change(ctx, retention_days=retention_days or None)
    return action_result(say="Saved.")


@router.post("/alerts/kinds")
def choose_alerts(ctx: Ctx, alert_on: Annotated[list[AlertKind] | None, Form()] = None) -> Response:
    preferences.change(ctx, alert_on=alert_on or [])
    return action_result(say="Saved.")


@router.post("/alerts/add")
def add_address(ctx: Ctx, url: FormText = "") -> Response:
    alert_addresses.add(ctx, url.strip())
    return action_result()


@router.post("/alerts/remove")
def remove_address(ctx: Ctx, key: Search) -> Response:
    alert_addresses.remove(ctx, key)
    return action_result()


@router.post("/alerts/restore")
def restore_address(ctx: Ctx, key: Search) -> Response:
    alert_addresses.restore(ctx, key)
    return action_result()


@router.post("/alerts/{number:int}/remove")
def remove_address_by_number(ctx: Ctx, number: Annotated[int, Path(le=10_000)]) -> Response:
    """Release 0.1.0's address for this action."""
    for address in preferences.read(ctx).alert_addresses[number : number + 1]:
        alert_addresses.remove(ctx, alert_addresses.key_of(ctx, address))
    return action_result()


@router.post("/alerts/test")
def send_test(ctx: Ctx) -> Response:
    alert_delivery.send_test(ctx)
    return action_result(say="The test alert was delivered.")


@router.post("/intent")
def write_intent(ctx: Ctx, workspace: FormText, intent: FormText = "") -> Response:
    preferences.write_intent(ctx, workspace, intent)
    return action_result(say="Saved. Runs in this repository may now start.")


@router.get("/worktrees")
def show_worktrees(request: Request, ctx: Ctx) -> Response:
    """Renders the worktrees' disk usage. This is a separate request, since measuring is slow."""
    return fragment(request, "settings/worktrees_update.html", usage=stray_worktrees.usage(ctx))


@router.post("/worktrees/keep")
def keep_stray_worktree(ctx: Ctx, path: FormText) -> Response:
    return action_result(say=f"Kept as the branch {stray_worktrees.keep_as_branch(ctx, path)}.")


@router.post("/worktrees/discard")
def discard_stray_worktree(ctx: Ctx, path: FormText) -> Response:
    stray_worktrees.discard(ctx, path)
    return action_result()
