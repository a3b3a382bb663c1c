"""Reads and writes the portable part of an automation: VS Code's `.automation.md` file."""

import json
import re
import unicodedata
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from app.core import limits
from app.core.fields import StorableText, first_error
from app.core.frontmatter import CUT_BY_COMMENT
from app.core.problems import Invalid
from app.core.schedule.cron import Cron
from app.core.triggers import DAYS, CronSchedule, Daily, Hourly, Manual, Schedule, Trigger, Weekdays, Weekly
from app.core.vscode_frontmatter import read_frontmatter

SUFFIX = ".automation.md"
ID_CHARACTERS = 64

# VS Code's own names for the same refusals.
RefusalCode = Literal[
    "invalidFrontmatter",
    "unknownProperty",
    "invalidField",
    "unsupportedVersion",
    "invalidId",
    "unsupportedTimeZone",
    "unsupportedSchedule",
    "missingPrompt",
]

_KEYS = ("version", "id", "name", "description", "schedule")
_CRON_KEYS = ("kind", "expression", "timeZone")
_ID = re.compile(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_PRESET = re.compile(r"0*([0-9]{1,2}) 0*([0-9]{1,2}) \* \* (\*|1-5|[0-7])")
_STORABLE_TEXT = TypeAdapter(StorableText)

Keys = dict[str, object]


@dataclass(frozen=True)
class Blueprint:
    id: str
    name: str
    description: str | None
    prompt: str
    trigger: Trigger
    # One for each thing in the file that VS Code would refuse, and each value that a comment cuts short.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class BlueprintFile:
    file_name: str
    text: str


class BlueprintRefused(Invalid):
    def __init__(self, message: str, code: RefusalCode = "invalidField") -> None:
        super().__init__(message)
        self.code = code


def read_blueprint(data: bytes, *, file_name: str) -> Blueprint:
    """Reads a blueprint with VS Code's checks, in VS Code's order."""
    try:
        return _read(data)
    except Invalid as mistake:
        code = mistake.code if isinstance(mistake, BlueprintRefused) else "invalidFrontmatter"
        raise BlueprintRefused(f"{file_name}: {mistake}", code) from None


def _read(data: bytes) -> Blueprint:
    (written, prompt, cut_lines), warnings = read_frontmatter(data), []
    if data.startswith(BOM_UTF8):
        warnings.append("VS Code refuses a byte order mark. Save the file as UTF-8 without one.")
    if not data.removeprefix(BOM_UTF8).startswith(b"---"):
        warnings.append("VS Code refuses blank space before the first ---. Remove it.")
    warnings += [f"On line {line}, {CUT_BY_COMMENT}" for line in cut_lines]
    keys = _known_keys(written, _KEYS, warnings, holder="A blueprint")
    if not re.fullmatch("-?[0-9]+", version := _required(keys, "version")):
        raise BlueprintRefused(f"Version {version[:80]!r} is not an integer. Write `version: 1`.")
    if version.lstrip("0") != "1":
        fix = "Save it in version 1 of the format."
        raise BlueprintRefused(f"The file is version {version[:80]!r}. {fix}", "unsupportedVersion")
    if len(blueprint_id := _required(keys, "id")) > ID_CHARACTERS or not _ID.fullmatch(blueprint_id):
        raise BlueprintRefused(
            f"{blueprint_id[:80]!r} is not a valid id. Use up to {ID_CHARACTERS} lowercase letters and "
            "digits, with single hyphens or dots between them.",
            "invalidId",
        )
    _require_short("name", name := _required(keys, "name"), limits.NAME_CHARACTERS)
    if keys.get("description", "") is None:
        warnings.append("VS Code refuses a description with no value. Remove the line.")
    description, trigger = _text(keys, "description"), _trigger(keys.get("schedule"), warnings)
    if not prompt:
        raise BlueprintRefused("There is no prompt. Write it below the closing ---.", "missingPrompt")
    _require_short("prompt", prompt, limits.PROMPT_CHARACTERS)
    return Blueprint(blueprint_id, name, description or None, prompt, trigger, tuple(warnings))


def _known_keys(written: Keys, names: tuple[str, ...], warnings: list[str], *, holder: str) -> Keys:
    keys: Keys = {}
    for key, value in written.items():
        if not (name := _keyword(key, names, warnings)):
            message = f"{holder} holds only {', '.join(names)}. Remove {key[:80]!r}."
            raise BlueprintRefused(message, "unknownProperty")
        if name in keys:
            raise Invalid(f"The key {name!r} appears twice. Remove one of them.")
        keys[name] = value
    return keys


def _keyword(written: str, keywords: tuple[str, ...], warnings: list[str]) -> str | None:
    """Returns the keyword that is meant, and warns if it is written in another letter case."""
    meant = next((each for each in keywords if each.lower() == written.lower()), None)
    if meant and meant != written:
        warnings.append(f"VS Code refuses {written!r}. Write {meant!r}.")
    return meant


def _trigger(schedule: object, warnings: list[str]) -> Trigger:
    if not isinstance(schedule, dict):
        raise BlueprintRefused(
            "There is no schedule with a kind. Add `schedule:` and, indented, `kind: manual`."
        )
    written = _required({key.lower(): value for key, value in schedule.items()}, "kind")
    if not (kind := _keyword(written, ("manual", "hourly", "cron"), warnings)):
        raise BlueprintRefused(f"{written[:80]!r} is not a kind of schedule. Use manual, hourly or cron.")
    names = _CRON_KEYS if kind == "cron" else ("kind",)
    keys = _known_keys(schedule, names, warnings, holder=f"A schedule of kind {kind}")
    if kind != "cron":
        return Hourly() if kind == "hourly" else Manual()
    expression, zone = _required(keys, "expression"), _required(keys, "timeZone")
    if not _keyword(zone, ("local",), warnings):
        raise BlueprintRefused(
            f"A blueprint can't name a time zone such as {zone[:80]!r}. "
            "Write `timeZone: local`, and choose the zone after importing it.",
            "unsupportedTimeZone",
        )
    try:
        Cron.parse(expression)
    except Invalid as mistake:
        message = f"{expression[:80]!r} is not a valid schedule. {mistake}"
        raise BlueprintRefused(message, "unsupportedSchedule") from None
    return _preset(expression) or CronSchedule(expression=expression)


def _preset(expression: str) -> Trigger | None:
    """Returns the daily, weekdays or weekly trigger that equals the expression, if there is one."""
    if not (match := _PRESET.fullmatch(" ".join(expression.split()))):
        return None
    minute, hour, weekdays = match.groups()
    time = f"{hour:0>2}:{minute:0>2}"
    if weekdays == "*":
        return Daily(time=time)
    return Weekdays(time=time) if weekdays == "1-5" else Weekly(time=time, day=DAYS[int(weekdays) % 7])


def _required(keys: Keys, name: str) -> str:
    if keys.get(name, "") is None:
        raise Invalid(f"The key {name!r} has no value. Write one after the colon.")
    if not (text := _text(keys, name)):
        raise BlueprintRefused(f"The key {name!r} is missing or blank. Add it, with a value.")
    return text


def _text(keys: Keys, name: str) -> str:
    if isinstance(value := keys.get(name), dict | list):
        raise BlueprintRefused(f"The value of {name!r} must be text. Put it in quotes.")
    try:
        return _STORABLE_TEXT.validate_python(value or "").strip()
    except ValidationError as error:
        raise BlueprintRefused(f"{name!r} can't be read. {first_error(error)}") from None


def _require_short(name: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise BlueprintRefused(f"The {name} is over the limit of {limit:,} characters. Shorten it.")


def write_blueprint(name: str, prompt: str, trigger: Trigger, *, machine_zone: ZoneInfo) -> BlueprintFile:
    """Writes a blueprint in the layout that VS Code exports."""
    name, prompt = name.strip(), re.sub("\r\n?", "\n", prompt.strip())
    if not name or not prompt:
        raise Invalid("A blueprint needs a name and a prompt. Fill in both, then export it.")
    blueprint_id = id_from(name)
    lines = [
        "---",
        "version: 1",
        f"id: {_as_yaml(blueprint_id)}",
        f"name: {_as_yaml(name)}",
        "schedule:",
        *(f"  {line}" for line in _schedule(trigger, machine_zone)),
        "---",
        "",
        prompt,
    ]
    return BlueprintFile(blueprint_id + SUFFIX, "\n".join(lines) + "\n")


def id_from(name: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    # This replaces in one pass, because VS Code's two passes turn "Wait... done" into the invalid
    # "wait--done".
    slug = re.sub(r"(?:[^a-z0-9.]|\.{2,})+", "-", letters.lower())
    return slug.strip(".-")[:ID_CHARACTERS].strip(".-") or "automation"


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
    return ["kind: cron", f"expression: {_as_yaml(trigger.as_expression())}", "timeZone: local"]


def _as_yaml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
