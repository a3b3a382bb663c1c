"""The models and modes that a session offers. Agents list them in a newer way, an older one, or both."""

from dataclasses import dataclass
from typing import Any, Literal

from app.agents.acp.calls import Json, list_at, text_at, value_at


@dataclass(frozen=True)
class Choice:
    id: str
    name: str


@dataclass(frozen=True)
class Choices:
    models: tuple[Choice, ...] = ()
    modes: tuple[Choice, ...] = ()


@dataclass(frozen=True)
class Selector:
    offered: tuple[Choice, ...]
    current: str | None
    # The id of its config option. None where it has only a method of its own.
    option: str | None = None


def selector(session: Json, topic: Literal["model", "mode"]) -> Selector:
    for option in list_at(session, "configOptions"):
        if topic in (value_at(option, "id"), value_at(option, "category")):
            entries = [
                each for group in list_at(option, "options") for each in list_at(group, "options") or [group]
            ]
            return Selector(_choices(entries), text_at(option, "currentValue"), text_at(option, "id"))
    listing, word = session.get(f"{topic}s"), topic.title()
    return Selector(_choices(list_at(listing, f"available{word}s")), text_at(listing, f"current{word}Id"))


def _choices(entries: list[Any]) -> tuple[Choice, ...]:
    return tuple(
        Choice(identity, text_at(entry, "name") or identity)
        for entry in entries
        if (identity := text_at(entry, "value") or text_at(entry, "modelId") or text_at(entry, "id"))
    )
