"""Completes arguments in the shell from what the running server has. With no server, it offers nothing."""

from collections.abc import Callable, Iterable

from app.core.problems import Problem
from app.core.text.formatting import shorten
from app.system.client import Client, connect

RUNS_OFFERED = 30

# A value, and the words that some shells show beside it.
Offer = tuple[str, str]


def completer(offers: Callable[[Client], Iterable[Offer]]) -> Callable[[str], list[Offer]]:
    def complete(incomplete: str) -> list[Offer]:
        try:
            found = dict(offers(connect()))
        except Problem:
            return []
        fitting = sorted(each for each in found if each.startswith(incomplete) and each.isprintable())
        return [(each, shorten(found[each], 60) if found[each].isprintable() else "") for each in fitting]

    return complete


def _names(client: Client) -> list[Offer]:
    return [
        (name, "")
        for each in client.each("/automations")
        for name in (each["group_name"], each["title"])
        if name
    ]


def _runs(client: Client) -> list[Offer]:
    latest = client.get("/runs", limit=RUNS_OFFERED)["items"]
    return [*_names(client), *((str(run["id"]), run["status"]) for run in latest)]


def _changes(client: Client) -> list[Offer]:
    return [
        (typed, row["text"])
        for row in client.each("/inbox", section="changes")
        for typed in filter(None, (str(row["run_id"]), row["automation_name"]))
    ]


complete_name, complete_run, complete_change = completer(_names), completer(_runs), completer(_changes)
complete_approval = completer(
    lambda client: ((str(x["id"]), x["subject"]) for x in client.each("/approvals"))
)
complete_agent = completer(lambda client: ((each["id"], each["name"]) for each in client.each("/agents")))
complete_template = completer(
    lambda client: ((each["id"], each["name"]) for each in client.each("/templates"))
)
