"""A file as it was before a change, and after it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from app.core.projects.files import ProjectFiles


@dataclass(frozen=True)
class ChangedFile:
    """A text is None where the file is absent. A move may also come as a deletion and an addition."""

    path: str
    old_path: str | None
    before: str | None
    after: str | None

    @property
    def path_before(self) -> str:
        return self.old_path or self.path


class FilesAfter:
    """The project's files with the change applied."""

    def __init__(self, base: ProjectFiles, changed: Sequence[ChangedFile]) -> None:
        self._base = base
        self._texts: dict[str, str | None] = {file.old_path: None for file in changed if file.old_path}
        self._texts |= {file.path: file.after for file in changed}

    def names(self, folder: str) -> Collection[str]:
        prefix = f"{folder}/" if folder else ""
        inside = {path[len(prefix) :]: text for path, text in self._texts.items() if path.startswith(prefix)}
        added = {path.partition("/")[0] for path, text in inside.items() if text is not None}
        return (set(self._base.names(folder)) - set(inside)) | added

    def text(self, path: str) -> str | None:
        return self._texts[path] if path in self._texts else self._base.text(path)
