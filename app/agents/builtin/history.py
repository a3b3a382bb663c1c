"""A conversation's messages, kept on disk so that another process can continue it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from app.core.problems import NotFound


@dataclass
class History:
    folder: Path | None
    session_id: str
    messages: list[ModelMessage] = field(default_factory=list)

    @classmethod
    def load(cls, folder: Path | None, session_id: str) -> "History":
        gone = NotFound("it is no longer stored, or is damaged")
        if folder is None or not re.fullmatch(r"[0-9a-f]+", session_id):
            raise gone
        try:
            stored = (folder / f"{session_id}.json").read_bytes()
            return cls(folder, session_id, ModelMessagesTypeAdapter.validate_json(stored))
        except (OSError, ValueError):
            raise gone from None

    def save(self) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = self.folder / f"{self.session_id}.draft"
            draft.write_bytes(ModelMessagesTypeAdapter.dump_json(self.messages))
            draft.replace(draft.with_suffix(".json"))
