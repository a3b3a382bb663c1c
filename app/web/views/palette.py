"""The command palette."""

from collections import Counter

from fastapi import APIRouter, Request, Response

from app.automations import templates
from app.store import automations, history, preferences
from app.web.rendering import Ctx, Search, fragment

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
        paused = preferences.read(tx).paused
        to_review = Counter(history.automations_awaiting_review(tx))
    listed = list({automation.id: automation for automation in found}.values())
    return fragment(
        request,
        "layout/_commands.html",
        automations=listed,
        templates=templates.everything(ctx),
        paused=paused,
        to_review=to_review,
    )
