"""`dawnrun list`, `enable`, `disable` and `open`."""

from datetime import datetime
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from app.cli.lookup import Name, connect, connect_to_change, find_automation
from app.cli.serve import NoBrowser
from app.cli.terminal import AsJson, answer, table

if TYPE_CHECKING:
    from app.system.client import Json

HEADINGS = ("ID", "NAME", "STATE", "SCHEDULE", "NEXT RUN", "AGENT")


def list_automations(as_json: AsJson = False) -> None:
    """List the automations."""
    automations = list(connect().each("/automations"))
    words = table([HEADINGS, *map(_row, automations)]) if automations else "There are no automations yet."
    answer(automations, words, as_json=as_json)


def enable(name: Name, as_json: AsJson = False) -> None:
    """Let an automation run by its trigger."""
    _set_enabled(name, enabled=True, as_json=as_json)


def disable(name: Name, as_json: AsJson = False) -> None:
    """Keep an automation from running by its trigger."""
    _set_enabled(name, enabled=False, as_json=as_json)


def open_dashboard(no_browser: NoBrowser = False, as_json: AsJson = False) -> None:
    """Open the dashboard, signed in."""
    import webbrowser

    from app.system.process.ancestry import is_inside_a_run

    address, token = connect().endpoint.address_and_key()
    # The token lets its holder do all that the user can, so a run never gets it.
    signs_in = not is_inside_a_run()
    link = f"{address}/?{urlencode({'token': token})}" if signs_in else f"{address}/"
    answer({"url": link}, link, as_json=as_json)
    if signs_in and not no_browser:
        webbrowser.open(link)


def _set_enabled(name: str, *, enabled: bool, as_json: bool) -> None:
    client = connect_to_change()
    path = f"/automations/{find_automation(client, name)['id']}"
    automation = client.change("PATCH", path, {"enabled": enabled}).json()
    coming = f" Next run: {_next_run(automation)}." if automation["next_run_at"] else ""
    answer(automation, f"{automation['name']} is {_state(automation)}.{coming}", as_json=as_json)


def _row(automation: "Json") -> tuple[str, ...]:
    from app.core.definition import Definition

    trigger = Definition.read({"prompt": automation["prompt"], "trigger": automation["trigger"]}).trigger
    facts = (_state(automation), trigger.in_words(), _next_run(automation), automation["agent"] or "cloud")
    return str(automation["id"]), automation["name"], *facts


def _state(automation: "Json") -> str:
    if automation["needs_review"]:
        return "waiting for review"
    return "enabled" if automation["enabled"] else "paused" if automation["paused_because"] else "disabled"


def _next_run(automation: "Json") -> str:
    due = automation["next_run_at"]
    return f"{datetime.fromisoformat(due).astimezone():%Y-%m-%d %H:%M}" if due else "-"
