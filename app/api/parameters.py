"""The parameters that routes share. A route gets one by naming its type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Depends, Path, Query, Request, Response
from pydantic import BeforeValidator

from app.automations.saving import Actor
from app.context import Context
from app.core.fields import StorableText
from app.core.text.formatting import shorten, storable
from app.store.pages import Listing
from app.store.tables.columns import MAX_ID

# A proxy refuses long headers.
MESSAGE_CHARACTERS = 400


@dataclass(frozen=True)
class _Paging:
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="The `next` of the page before.")] = None

    def listing(self, everything: Sequence[Any]) -> Listing[Any]:
        """Returns one page of a short list. FastAPI turns its items into those that the route declares."""
        start = self.cursor or 0
        end = start + self.limit
        return Listing(items=everything[start:end], next=end if end < len(everything) else None)


@dataclass(frozen=True)
class _Page:
    """Tells the dashboard what to do after an action, in headers that `static/js/actions.js` reads.

    A page that is told nothing only refreshes. Other callers get no such header.
    """

    request: Request
    response: Response

    def say(self, message: str) -> None:
        self._tell("Dawnrun-Say", shorten(message, MESSAGE_CHARACTERS))

    def go(self, path: str) -> None:
        self._tell("Dawnrun-Go", path)

    def offer_undo(self, route: str) -> None:
        """Adds Undo to the message. Choosing it posts to this route."""
        self._tell("Dawnrun-Undo", route)

    def _tell(self, header: str, value: str) -> None:
        if "hx-request" in self.request.headers:
            self.response.headers[header] = quote(storable(value))


# These are async, which saves each a thread.
async def _context(request: Request) -> Context:
    ctx: Context = request.app.state.ctx
    return ctx


async def _page(request: Request, response: Response) -> _Page:
    return _Page(request, response)


async def _actor(
    by: Annotated[
        Literal["agent"] | None, Query(description="What an agent writes is disabled until reviewed.")
    ] = None,
) -> Actor:
    return Actor.AGENT if by else Actor.PROGRAM


Ctx = Annotated[Context, Depends(_context)]
Page = Annotated[_Page, Depends(_page)]
Paging = Annotated[_Paging, Depends()]
ActorQuery = Annotated[Actor, Depends(_actor)]
IdQuery = Annotated[int | None, Query(ge=0, le=MAX_ID)]
Search = Annotated[StorableText, Query(max_length=500)]
GroupId = Annotated[StorableText, Path(max_length=100)]
# A form sends an untouched field as empty text.
BlankIsNone = BeforeValidator(lambda value: value or None)
