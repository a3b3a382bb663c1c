"""`dawnrun list`, `show` and `open`."""

import webbrowser
from urllib.parse import urlencode

from app.cli.lookup import Name, find_named
from app.cli.runs.session import outcome_of
from app.cli.terminal import AsJson, NoBrowser, answer, local_time, table
from app.core.automation_files.writing import Described, write_file
from app.core.definition import Definition
from app.core.triggers import After
from app.system.client import Client, Json, connect
from app.system.clock import machine_zone
from app.system.process.tree import is_inside_a_run

HEADINGS = ("ID", "NAME", "STATE", "SCHEDULE", "NEXT RUN", "AGENT")


def list_automations(as_json: AsJson = False) -> None:
    """List the automations."""
    automations = list(connect().each("/automations"))
    titles = {each["id"]: each["title"] for each in automations}
    rows = [
        (*_heading(each), _trigger(each, titles), next_run_of(each), each["agent"] or "cloud")
        for each in automations
    ]
    words = table([HEADINGS, *rows]) if rows else "There are no automations yet."
    answer(automations, words, as_json=as_json)


def show(name: Name, as_json: AsJson = False) -> None:
    """Show an automation's or a group's settings and state."""
    client = connect()
    named = find_named(client, name)
    found = named.automations
    rows = [(*_heading(each), next_run_of(each), _latest(client, each)) for each in found]
    notes = [f"{each['title']}: {note}" for each in found for note in _notes(each) if note]
    notes += [f"Managed by {found[0]['file']}"] if found[0]["file"] else []
    described = [Described(definition_of(each), needs_review=each["needs_review"]) for each in found]
    if named.is_group:
        group = client.get(named.path)
        described.insert(0, Described(definition_of(group["settings"]), needs_review=group["needs_review"]))
    text = write_file(described[0], described[1:])
    words = "\n".join([table([(*HEADINGS[:3], "NEXT RUN", "LATEST RUN"), *rows]), *notes, "", text.rstrip()])
    answer(one_or_all(found), words, as_json=as_json)


def open_dashboard(no_browser: NoBrowser = False, as_json: AsJson = False) -> None:
    """Open the dashboard, signed in."""

    address, token = connect().endpoint.address_and_key()
    # The token lets its holder do all that the user can, so a run never gets it.
    signs_in = not is_inside_a_run()
    link = f"{address}/?{urlencode({'token': token})}" if signs_in else f"{address}/"
    answer({"url": link}, link, as_json=as_json)
    if signs_in and not no_browser:
        webbrowser.open(link)


def one_or_all(found: list[Json]) -> object:
    """Returns what `--json` prints: one object for an automation, and a list for a group."""
    return found if len(found) > 1 else found[0]


def definition_of(automation: Json) -> Definition:
    return Definition.read({name: automation[name] for name in Definition.model_fields if name in automation})


def state_of(automation: Json) -> str:
    if automation["needs_review"]:
        return "waiting for review"
    if automation["enabled"] and automation["trigger"]["kind"] == "once" and not automation["next_run_at"]:
        return "done"
    return "enabled" if automation["enabled"] else "paused" if automation["paused_because"] else "disabled"


def next_run_of(automation: Json) -> str:
    due = automation["next_run_at"]
    return "none while all are paused" if due and automation["all_paused"] else local_time(due)


def _heading(automation: Json) -> tuple[str, str, str]:
    return str(automation["id"]), automation["title"], state_of(automation)


def _notes(automation: Json) -> list[str | None]:
    own = ", ".join(automation["own_fields"])
    return [
        automation["paused_because"],
        automation["warning"],
        own and f"It differs from its group in {own}.",
    ]


def _trigger(automation: Json, titles: dict[int, str]) -> str:
    trigger, zone = (
        Definition.read({"prompt": "-", "trigger": automation["trigger"]}).trigger,
        automation["trigger"].get("zone"),
    )
    if isinstance(trigger, After):
        return trigger.in_words(titles.get(trigger.automation_id))
    return trigger.in_words() + ("" if zone is None or zone == machine_zone().key else f" ({zone})")


def _latest(client: Client, automation: Json) -> str:
    run = client.latest_run(automation["id"])
    return f"{run['id']}, {outcome_of(run)}, {local_time(run['created_at'])}" if run else "-"
