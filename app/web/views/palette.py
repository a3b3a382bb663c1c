"""The command palette."""

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx, Search
from app.automations import templates
from app.store import automations, preferences
from app.web.cards import cards_of
from app.web.rendering import fragment

AUTOMATIONS = 20
# Words that pick one of an automation's commands, and so are no part of its name.
VERBS = {
    "open",
    "run",
    "now",
    "edit",
    "enable",
    "disable",
    "duplicate",
    "export",
    "refresh",
    "delete",
    "notes",
    "history",
}

router = APIRouter()


@router.get("/palette")
def commands(request: Request, ctx: Ctx, q: Search = "") -> Response:
    words = [
        word
        for word in q.casefold().replace(":", " ").split()
        if not any(verb.startswith(word) for verb in VERBS)
    ]
    # From the likeliest name to the loosest. The page's script keeps the commands that have every word.
    names = dict.fromkeys((q, " ".join(words), max(words, key=len, default="")))
    with ctx.db.read() as tx:
        found = [each for name in names for each in automations.listed(tx, name=name, limit=AUTOMATIONS)]
        listed, chosen = list({each.id: each for each in found}.values()), preferences.read(tx)
        cards = cards_of(ctx, tx, listed, {}, cloud_hidden=chosen.cloud_hidden)
    return fragment(
        request,
        "layout/_commands.html",
        cards=cards,
        templates=templates.list_all(ctx),
        paused=chosen.paused,
    )
