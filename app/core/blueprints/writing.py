"""Writes a blueprint in the layout that VS Code exports."""

import json
import re
import unicodedata
from zoneinfo import ZoneInfo

from app.core.blueprints.blueprint import ID_CHARACTERS, SUFFIX, BlueprintFile
from app.core.problems import Invalid
from app.core.triggers import Hourly, Manual, Schedule, Trigger


def write_blueprint(name: str, prompt: str, trigger: Trigger, *, machine_zone: ZoneInfo) -> BlueprintFile:
    name, prompt = name.strip(), re.sub("\r\n?", "\n", prompt.strip())
    if not name or not prompt:
        raise Invalid("A blueprint needs a name and a prompt. Fill in both, then export it.")
    blueprint_id = id_from(name)
    lines = [
        "---",
        "version: 1",
        f"id: {_quoted(blueprint_id)}",
        f"name: {_quoted(name)}",
        "schedule:",
        *(f"  {line}" for line in _schedule(trigger, machine_zone)),
        "---",
        "",
        prompt,
    ]
    return BlueprintFile(blueprint_id + SUFFIX, "\n".join(lines) + "\n")


def _schedule(trigger: Trigger, machine_zone: ZoneInfo) -> list[str]:
    if isinstance(trigger, Manual):
        return ["kind: manual"]
    if not isinstance(trigger, Schedule):
        raise Invalid(
            "A blueprint can't hold a repository event, or any trigger but a schedule or Manual. "
            "To export it, choose one of those.",
            field="trigger",
        )
    # The format's hourly kind has no minute, so any minute other than 0 is written as cron.
    if trigger == Hourly(minute=0):
        return ["kind: hourly"]
    zone = trigger.zone_on(machine_zone)
    if str(zone).removeprefix("Etc/") != str(machine_zone).removeprefix("Etc/"):
        raise Invalid(
            f"A blueprint runs in local time, and this schedule is tied to {zone}. "
            f"To export it, change its zone to this machine's, {machine_zone}.",
            field="trigger",
        )
    return ["kind: cron", f"expression: {_quoted(trigger.as_expression())}", "timeZone: local"]


def id_from(name: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    # This replaces in one pass, because VS Code's two passes turn "Wait... done" into the invalid
    # "wait--done".
    slug = re.sub(r"(?:[^a-z0-9.]|\.{2,})+", "-", letters.lower())
    return slug.strip(".-")[:ID_CHARACTERS].strip(".-") or "automation"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
