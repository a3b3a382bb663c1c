"""Works out what a member of a group takes from its folder: its label, and its part of the trigger."""

from collections import Counter
from collections.abc import Set
from typing import TYPE_CHECKING

# The terminal finds members by their titles, and should not wait for these models.
if TYPE_CHECKING:
    from app.core.definition import Definition

MOST_MEMBERS = 1000
# As a command, it stands for the one that is detected in the workspace. A group keeps it for new folders.
DETECTED = "(detected)"


def folder_labels(folders: Set[str]) -> dict[str, str]:
    """Returns the shortest ending of each folder's path that no other has, such as `api` or `old/api`."""
    uses = Counter(ending for folder in folders for ending in _endings(folder))
    return {folder: next(each for each in _endings(folder) if uses[each] == 1) for folder in folders}


def title(name: str, label: str | None) -> str:
    return f"{name} ({label})" if label else name


def possible_titles(name: str, folder: str) -> list[str]:
    """Returns each way to write a member: its name, with any ending of its folder's path in brackets."""
    return [title(name, ending) for ending in _endings(folder)]


def with_trigger(definition: "Definition", **parts: object) -> "Definition":
    """Returns it with these parts of its trigger replaced, if its kind of trigger has them."""
    parts = {
        name: value for name, value in parts.items() if value is not None and name in vars(definition.trigger)
    }
    return definition.model_copy(update={"trigger": definition.trigger.model_copy(update=parts)})


def _endings(folder: str) -> list[str]:
    parts = folder.strip("/").split("/")
    endings = ("/".join(parts[start:]) for start in reversed(range(len(parts))))
    return [*filter(None, endings), folder]
