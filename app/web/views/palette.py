"""The command palette."""

from heapq import nsmallest

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx, Search
from app.automations import templates
from app.store import automations, preferences
from app.web.cards import cards_of
from app.web.rendering import fragment

AUTOMATIONS = 20

router = APIRouter()


@router.get("/palette")
def commands(request: Request, ctx: Ctx, q: Search = "") -> Response:
    typed = _plain(q)

    def distance(name: str) -> tuple[bool, int]:
        return not typed.endswith(name), -sum(len(word) for word in typed.split() if word in name)

    # The page's script keeps those commands of the closest names that have every word.
    with ctx.db.read() as tx:
        names, chosen = automations.names(tx), preferences.read(tx)
        closest = nsmallest(AUTOMATIONS, names, key=lambda each: distance(_plain(names[each])))
        listed = [automations.get(tx, each) for each in closest]
        cards = cards_of(ctx, tx, listed)
    return fragment(
        request,
        "layout/_commands.html",
        cards=cards,
        templates=templates.list_all(ctx),
        paused=chosen.paused,
    )


def _plain(text: str) -> str:
    return " ".join(text.lower().replace(":", " ").split())
