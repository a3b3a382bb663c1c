"""Turns what happens in a run into its session and its activity record. Secrets are masked first."""

import threading
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter

from app.context import Context
from app.core.permissions.actions import Action
from app.core.runs.session import ToolCall
from app.core.text.formatting import head_and_tail, storable
from app.core.text.secrets import Mask
from app.core.text.terminal import plain
from app.store.journal import Row
from app.store.sessions import EVENT_CHARACTERS
from app.store.tables import Run

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

DETAIL_CHARACTERS = EVENT_CHARACTERS // 4

Value = TypeVar("Value", bound="DataclassInstance")


@dataclass
class _Stream:
    kind: str
    block: int | None = None
    length: int = 0
    # The end of the last piece, where a secret may have begun.
    held: str = ""


class _Entries:
    """Pairs a turn's calls with their decisions, which may come first, so that each has one entry."""

    def __init__(self) -> None:
        self._listed: set[tuple[str, str]] = set()
        # The kind and subject of running calls that have no decision, by id, and of decisions with no call.
        self._undecided: dict[str, tuple[str, str]] = {}
        self._unreported: list[tuple[str, str]] = []

    def note_call(self, call: ToolCall) -> bool:
        """Returns whether the call needs an entry."""
        what = call.action.kind, call.action.subject
        is_new = (call.id, call.action.subject) not in self._listed
        self._listed.add((call.id, call.action.subject))
        if is_new and what in self._unreported:
            self._unreported.remove(what)
            return False
        if call.status != "running":
            self._undecided.pop(call.id, None)
        elif is_new:
            self._undecided[call.id] = what
        return is_new

    def note_decision(self, action: Action) -> bool:
        """Returns whether an entry is waiting for this decision."""
        what = action.kind, action.subject
        for call_id, waiting in self._undecided.items():
            if waiting == what:
                del self._undecided[call_id]
                return True
        self._unreported.append(what)
        return False


class Transcript:
    def __init__(self, ctx: Context, run: Run, secrets: set[str], *, position: int) -> None:
        self._ctx = ctx
        self._run = run
        self._secrets = secrets
        self._mask = Mask(secrets)
        self._position = position
        self._lock = threading.RLock()
        self._stream: _Stream | None = None
        # A lane of its own, so that diagnostics do not cut a message in two.
        self._stderr = _Stream("stderr")
        self._blocks: dict[str, int] = {}
        self._entries = _Entries()

    def also_mask(self, secrets: Iterable[str]) -> None:
        self._secrets = self._secrets.union(secrets)
        self._mask = Mask(self._secrets)

    def clean(self, text: str) -> str:
        return self._mask.apply(storable(text))

    def readable(self, output: str) -> str:
        """Cleans output and removes its terminal codes, which may have stood inside a secret."""
        return self.clean(plain(self.clean(output)))

    def without_secrets(self, value: Value) -> Value:
        """Returns a dataclass with each of its texts cleaned."""
        return TypeAdapter(type(value)).validate_python(self._clean_all(asdict(value), length=None))

    def stream(self, kind: str, piece: str) -> None:
        """Adds text that continues what came before it, if that was of the same kind."""
        with self._lock:
            if kind == "stderr":
                stream = self._stderr
            elif self._stream and self._stream.kind == kind:
                stream = self._stream
            else:
                self._end_stream()
                stream = self._stream = _Stream(kind)
            safe, stream.held = self._mask.split_unsafe_tail(stream.held + piece)
            self._append(stream, safe)

    def say(self, kind: str, text: str) -> None:
        """Adds text that stands on its own."""
        with self._lock:
            self._end_stream()
            self._append(_Stream(kind), text)

    def notice(self, text: str | None) -> None:
        if text:
            self.say("notice", text)

    def tool_call(self, call: ToolCall, *, cwd: Path) -> None:
        nearby = dict.fromkeys(path.removeprefix(f"{cwd}/") for path in call.action.paths)
        subject = replace(call.action, paths=tuple(nearby)).subject
        data = {"subject": subject, "action": call.action.kind, "status": call.status}
        detail = {"title": call.action.title, "input": call.input, "output": call.output}
        self.show("tool", data | detail, key=f"tool:{call.id}")

    def show(self, kind: str, data: dict[str, Any], *, key: str | None = None) -> None:
        """Adds a block with parts. With the key of an earlier one, it takes that one's place."""
        with self._lock:
            if key is None or key not in self._blocks:
                self._end_stream()
            block = self._add(kind, self._blocks.get(key or ""), data=self._clean_all(data))
            if key:
                self._blocks[key] = block

    def list_call(self, call: ToolCall) -> None:
        """Lists a call in the activity record, unless it or the decision about it is there already."""
        with self._lock:
            if self._entries.note_call(call):
                self.activity(call.action.kind, call.action.subject, detail=call.action.arguments)

    def list_decision(self, action: Action, decision: str, *, by: str, why: str) -> None:
        """Adds the decision to its call's entry, or lists it where the agent has reported no call yet."""
        detail = " ".join(filter(None, (why, action.arguments)))
        entry = self._entry(action.kind, action.subject, decision, by, detail)
        with self._lock:
            journal = self._ctx.journal
            (journal.add_decision if self._entries.note_decision(action) else journal.add_activity)(entry)

    def activity(
        self,
        kind: str,
        subject: str,
        *,
        decision: str | None = None,
        by: str | None = None,
        detail: str | None = None,
    ) -> None:
        self._ctx.journal.add_activity(self._entry(kind, subject, decision, by, detail))

    def flush(self) -> None:
        with self._lock:
            self._end_stream()
            self._append(self._stderr, self._stderr.held)
            self._stderr = _Stream("stderr")
        self._ctx.journal.flush()

    def _entry(
        self, kind: str, subject: str, decision: str | None, by: str | None, detail: str | None
    ) -> Row:
        run = self._run
        entry = {"kind": kind, "subject": subject, "decision": decision, "decided_by": by, "detail": detail}
        whose = {"run_id": run.id, "automation_id": run.automation_id, "automation_name": run.definition.name}
        return {**self._clean_all(entry), **whose, "at": self._ctx.clock.now()}

    def _end_stream(self) -> None:
        if self._stream:
            self._append(self._stream, self._stream.held)
        self._stream = None

    def _append(self, stream: _Stream, text: str) -> None:
        text = self.clean(text)
        for start in range(0, len(text), EVENT_CHARACTERS):
            piece = text[start : start + EVENT_CHARACTERS]
            if stream.length + len(piece) > EVENT_CHARACTERS:
                stream.block, stream.length = None, 0
            stream.block = self._add(stream.kind, stream.block, text=piece)
            stream.length += len(piece)

    def _add(
        self, kind: str, block: int | None, *, text: str = "", data: dict[str, Any] | None = None
    ) -> int:
        self._position += len((text or str(data)).encode())
        block = block or self._position
        where = {"run_id": self._run.id, "position": self._position, "block": block}
        self._ctx.journal.add_event(
            where | {"at": self._ctx.clock.now(), "kind": kind, "text": text, "data": data}
        )
        return block

    def _clean_all(self, value: Any, length: int | None = DETAIL_CHARACTERS) -> Any:
        match value:
            case str():
                return head_and_tail(self.clean(value), length) if length else self.clean(value)
            case dict():
                return {
                    self._clean_all(key, length): self._clean_all(part, length) for key, part in value.items()
                }
            case list() | tuple():
                return tuple(self._clean_all(part, length) for part in value)
        return value
