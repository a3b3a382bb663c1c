"""The views in which Dawnrun is set up: Settings, Plugins and Hosts."""

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx, Search
from app.automations import alert_addresses, plugins, preferences
from app.core.definition import LOCAL_HOST
from app.hosts import inventory
from app.maintenance import stray_worktrees
from app.outbox import alerting
from app.runs import budgets
from app.system import secret_store
from app.system.settings import set_by_environment
from app.web.layout import page
from app.web.rendering import fragment

router = APIRouter()


@router.get("/settings")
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


@router.get("/settings/worktrees")
def show_worktrees(request: Request, ctx: Ctx) -> Response:
    """Renders the worktrees' disk usage. This is a separate request, since measuring is slow."""
    return fragment(request, "settings/worktrees_update.html", usage=stray_worktrees.usage(ctx))


@router.get("/settings/github")
def show_account(request: Request, ctx: Ctx) -> Response:
    """Renders the GitHub account. This is a separate request, so that Settings never waits for GitHub."""
    from app.cloud import connection

    return fragment(request, "github/account_update.html", account=connection.account(ctx))


@router.get("/plugins")
def show_plugins(request: Request, ctx: Ctx) -> Response:
    known = plugins.known(ctx)
    return page(
        request, "plugins/plugins.html", plugins=known, added={each.source.location for each in known}
    )


@router.get("/hosts")
def show_hosts(request: Request, ctx: Ctx) -> Response:
    shared = ctx.settings.database_url is not None
    return page(request, "hosts/hosts.html", hosts=inventory.list_hosts(ctx), shared=shared)


@router.get("/hosts/choice")
def offer_hosts(request: Request, ctx: Ctx, chosen: Search = LOCAL_HOST, host: Search = "") -> Response:
    """Renders the dialog's choice of host, if there is more than one."""
    chosen = host or chosen
    online = {chosen: False} | {each.name: each.online for each in inventory.list_hosts(ctx)}
    if len(online) == 1:
        return Response(status_code=204)
    return fragment(request, "hosts/_choice.html", online=online, chosen=chosen)
