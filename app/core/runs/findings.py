"""Reads the findings that a run reports as lines of a file, and decides when one is news."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from app.core.fields import OptionalWholeNumber, first_error
from app.core.limits import FINDINGS_A_RUN
from app.core.problems import Invalid
from app.core.text.formatting import head_and_tail, shorten, storable

KEY_CHARACTERS = 500
TITLE_CHARACTERS = 300
BODY_CHARACTERS = 20_000
TOO_MANY = f"A run can report {FINDINGS_A_RUN} findings at most."


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}
# The words of npm, SARIF, Trivy, Red Hat, Sonar and linters.
_SCANNERS_WORDS = {
    **dict.fromkeys(
        ("none", "note", "info", "informational", "negligible", "trivial", "minor"), Severity.LOW
    ),
    **dict.fromkeys(("moderate", "warn", "warning", "unknown"), Severity.MEDIUM),
    **dict.fromkeys(("important", "major", "error", "severe"), Severity.HIGH),
    **dict.fromkeys(("blocker", "fatal"), Severity.CRITICAL),
}


class FindingState(StrEnum):
    OPEN = "open"
    # Never stored: an open finding is snoozed until a time.
    SNOOZED = "snoozed"
    DISMISSED = "dismissed"
    RESOLVED = "resolved"


class Mention(StrEnum):
    """How a run touched a finding: it reported, resolved or was fixing it."""

    NEW = "new"
    WORSE = "worse"
    RETURNED = "returned"
    KNOWN = "known"
    # The run says that it is gone, which counts only once the run has ended well.
    GONE = "gone"
    RESOLVED = "resolved"
    # Fix This started the run.
    FIXING = "fixing"


NEWS = (Mention.NEW, Mention.WORSE, Mention.RETURNED)
REPORTED = (*NEWS, Mention.KNOWN)


def mention_of(severity: Severity, *, state: FindingState, peak: Severity) -> Mention:
    """Judges a report of a finding that is already stored.

    It is compared with the highest severity so far, since a model's judgement wavers from run to run.
    """
    if state is FindingState.RESOLVED:
        return Mention.RETURNED
    return Mention.WORSE if severity.rank > peak.rank else Mention.KNOWN


def _web_address(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("Give an address that starts with https:// or http://")
    return url


class _Line(BaseModel):
    # A script may pass on a tool's own records, with more fields and an issue's number as the key.
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    key: str = Field(min_length=1, max_length=KEY_CHARACTERS)

    @classmethod
    def read(cls, fields: dict[str, Any]) -> Self:
        try:
            return cls.model_validate({name: each for name, each in fields.items() if each not in (None, "")})
        except ValidationError as error:
            mistake = first_error(error)
            raise Invalid(f"{mistake.field}: {mistake}.", field=mistake.field) from None


class Report(_Line):
    severity: Severity
    title: Annotated[str, Field(min_length=1), AfterValidator(lambda text: shorten(text, TITLE_CHARACTERS))]
    body: Annotated[str, AfterValidator(lambda text: head_and_tail(text, BODY_CHARACTERS))] = ""
    path: str | None = Field(None, max_length=1000)
    line: OptionalWholeNumber = Field(None, ge=0, lt=2**31)
    url: Annotated[str, Field(max_length=2000), AfterValidator(_web_address)] | None = None

    @field_validator("severity", mode="before")
    @classmethod
    def _in_any_wording(cls, severity: object) -> object:
        word = str(severity).strip().lower()
        return _SCANNERS_WORDS.get(word, word)


class Resolution(_Line):
    reason: Annotated[str, AfterValidator(lambda text: shorten(text, TITLE_CHARACTERS))] = ""


@dataclass
class Reported:
    """The findings that a run reported or resolved. Of several lines with one key, the last counts."""

    reports: dict[str, Report] = field(default_factory=dict)
    resolutions: dict[str, Resolution] = field(default_factory=dict)
    # A sentence for each line that could not be read.
    mistakes: list[str] = field(default_factory=list)
    # The keys that came after the limit was reached.
    left_out: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, lines: Iterable[str], *, clean: Callable[[str], str] = storable) -> Self:
        """Reads a findings file. `clean` sees each text before it is cut, so that no half secret is left."""
        reported = cls()
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    reported._add(_read_line(line, clean))
            except Invalid as mistake:
                reported.mistakes.append(f"Line {number} ({shorten(clean(line), 60)}): {mistake}")
        return reported

    def has_room_for(self, key: str) -> bool:
        return key in self.reports or len(self.reports) < FINDINGS_A_RUN

    def _add(self, line: Report | Resolution) -> None:
        if isinstance(line, Resolution):
            self.reports.pop(line.key, None)
            self.resolutions[line.key] = line
            return
        self.resolutions.pop(line.key, None)
        if self.has_room_for(line.key):
            self.reports[line.key] = line
        else:
            self.left_out.add(line.key)


def _read_line(line: str, clean: Callable[[str], str]) -> Report | Resolution:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise Invalid("It is not a JSON object.")
    fields = {name: clean(each) if isinstance(each, str) else each for name, each in fields.items()}
    return Resolution.read(fields) if fields.get("resolved") is True else Report.read(fields)
