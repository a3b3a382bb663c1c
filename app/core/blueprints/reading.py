"""Reads a blueprint with VS Code's checks, in VS Code's order."""

import re
from codecs import BOM_UTF8

from pydantic import TypeAdapter, ValidationError

from app.core import limits
from app.core.blueprints.blueprint import ID_CHARACTERS, Blueprint, BlueprintRefused
from app.core.blueprints.dialect import read_frontmatter
from app.core.fields import StorableText, first_error
from app.core.frontmatter import CUT_BY_COMMENT
from app.core.problems import Invalid
from app.core.schedule.cron import Cron
from app.core.triggers import DAYS, CronSchedule, Daily, Hourly, Manual, Trigger, Weekdays, Weekly

_KEYS = ("version", "id", "name", "description", "schedule")
_CRON_KEYS = ("kind", "expression", "timeZone")
_ID = re.compile(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_PRESET = re.compile(r"0*([0-9]{1,2}) 0*([0-9]{1,2}) \* \* (\*|1-5|[0-7])")
_STORABLE_TEXT = TypeAdapter(StorableText)

Keys = dict[str, object]


def read_blueprint(data: bytes, *, file_name: str) -> Blueprint:
    try:
        return _Reader().blueprint(data)
    except Invalid as mistake:
        code = mistake.code if isinstance(mistake, BlueprintRefused) else "invalidFrontmatter"
        raise BlueprintRefused(code, f"{file_name}: {mistake}") from None


class _Reader:
    """Reads one file, and collects a warning for each thing that VS Code would refuse or cut short."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def blueprint(self, data: bytes) -> Blueprint:
        written, body, cut_lines = read_frontmatter(data)
        if data.startswith(BOM_UTF8):
            self._warn("a byte order mark", "Save the file as UTF-8 without one.")
        if not data.removeprefix(BOM_UTF8).startswith(b"---"):
            self._warn("blank space before the first ---", "Remove it.")
        self.warnings += [f"On line {line}, {CUT_BY_COMMENT}" for line in cut_lines]
        keys = self._known_keys(written, _KEYS, holder="A blueprint")
        _check_version(_required(keys, "version"))
        return Blueprint(
            id=_checked_id(_required(keys, "id")),
            name=_checked_length(limits.NAME_CHARACTERS, "name", _required(keys, "name")),
            description=self._description(keys),
            trigger=self._trigger(keys.get("schedule")),
            prompt=_prompt(body),
            warnings=tuple(self.warnings),
        )

    def _known_keys(self, written: Keys, names: tuple[str, ...], *, holder: str) -> Keys:
        spellings = {name.lower(): name for name in names}
        keys: Keys = {}
        for key, value in written.items():
            if not (name := spellings.get(key.lower())):
                raise BlueprintRefused(
                    "unknownProperty", f"{holder} holds only {', '.join(names)}. Remove {_quoted(key)}."
                )
            if name in keys:
                raise Invalid(f"The key {name!r} appears twice. Remove one of them.")
            keys[self._keyword(key, name)] = value
        return keys

    def _description(self, keys: Keys) -> str | None:
        if "description" in keys and keys["description"] is None:
            self._warn("a description with no value", "Remove the line.")
        return _text(keys, "description") or None

    def _trigger(self, schedule: object) -> Trigger:
        if not isinstance(schedule, dict):
            raise BlueprintRefused(
                "invalidField",
                "There is no schedule with a kind. Add `schedule:` and, indented, `kind: manual`.",
            )
        kind = _required({key.lower(): value for key, value in schedule.items()}, "kind")
        if kind.lower() not in ("manual", "hourly", "cron"):
            raise BlueprintRefused(
                "invalidField",
                f"{_quoted(kind)} is not a kind of schedule. Use manual, hourly or cron.",
            )
        kind = self._keyword(kind, kind.lower())
        names = _CRON_KEYS if kind == "cron" else ("kind",)
        keys = self._known_keys(schedule, names, holder=f"A schedule of kind {kind}")
        if kind == "cron":
            return self._cron_trigger(_required(keys, "expression"), _required(keys, "timeZone"))
        return Hourly() if kind == "hourly" else Manual()

    def _cron_trigger(self, expression: str, zone: str) -> Trigger:
        if zone.lower() != "local":
            raise BlueprintRefused(
                "unsupportedTimeZone",
                f"A blueprint can't name a time zone such as {_quoted(zone)}. "
                "Write `timeZone: local`, and choose the zone after importing it.",
            )
        self._keyword(zone, "local")
        try:
            Cron.parse(expression)
        except Invalid as mistake:
            raise BlueprintRefused(
                "unsupportedSchedule", f"{_quoted(expression)} is not a valid schedule. {mistake}"
            ) from None
        return _preset(expression) or CronSchedule(expression=expression)

    def _keyword(self, written: str, keyword: str) -> str:
        if written != keyword:
            self._warn(repr(written), f"Write {keyword!r}.")
        return keyword

    def _warn(self, deviation: str, fix: str) -> None:
        self.warnings.append(f"VS Code refuses {deviation}. {fix}")


def _preset(expression: str) -> Trigger | None:
    """Returns the daily, weekdays or weekly trigger that equals the expression, if there is one."""
    if not (match := _PRESET.fullmatch(" ".join(expression.split()))):
        return None
    minute, hour, weekdays = match.groups()
    time = f"{hour:0>2}:{minute:0>2}"
    if weekdays == "*":
        return Daily(time=time)
    return Weekdays(time=time) if weekdays == "1-5" else Weekly(time=time, day=DAYS[int(weekdays) % 7])


def _check_version(version: str) -> None:
    if not re.fullmatch("-?[0-9]+", version):
        raise BlueprintRefused(
            "invalidField", f"Version {_quoted(version)} is not an integer. Write `version: 1`."
        )
    if version.lstrip("0") != "1":
        raise BlueprintRefused(
            "unsupportedVersion",
            f"The file is version {_quoted(version)}. Save it in version 1 of the format.",
        )


def _checked_id(text: str) -> str:
    if len(text) > ID_CHARACTERS or not _ID.fullmatch(text):
        raise BlueprintRefused(
            "invalidId",
            f"{_quoted(text)} is not a valid id. Use up to {ID_CHARACTERS} lowercase letters and digits, "
            "with single hyphens or dots between them.",
        )
    return text


def _prompt(body: str) -> str:
    if not body:
        raise BlueprintRefused("missingPrompt", "There is no prompt. Write it below the closing ---.")
    return _checked_length(limits.PROMPT_CHARACTERS, "prompt", body)


def _required(keys: Keys, name: str) -> str:
    if name in keys and keys[name] is None:
        raise Invalid(f"The key {name!r} has no value. Write one after the colon.")
    if not (text := _text(keys, name)):
        raise BlueprintRefused("invalidField", f"The key {name!r} is missing or blank. Add it, with a value.")
    return text


def _text(keys: Keys, name: str) -> str:
    value = keys.get(name)
    if isinstance(value, dict | list):
        raise BlueprintRefused("invalidField", f"The value of {name!r} must be text. Put it in quotes.")
    try:
        return _STORABLE_TEXT.validate_python(value or "").strip()
    except ValidationError as error:
        raise BlueprintRefused("invalidField", f"{name!r} can't be read. {first_error(error)}") from None


def _checked_length(limit: int, name: str, text: str) -> str:
    if len(text) > limit:
        raise BlueprintRefused(
            "invalidField", f"The {name} is over the limit of {limit:,} characters. Shorten it."
        )
    return text


def _quoted(text: str) -> str:
    return repr(text[:80])
