"""Compares definitions with each other and with the defaults."""

from typing import Any

from app.core.definition import Definition
from app.core.permissions.actions import Permission

DEFAULTS = Definition.model_construct(prompt="")


def differing_fields(one: Definition, other: Definition) -> list[str]:
    return [name for name, value in vars(one).items() if value != getattr(other, name)]


def chosen_fields(definition: Definition) -> dict[str, Any]:
    """Returns the fields that do not have their default value, as JSON."""
    implied = {"sandbox"} if definition.permission is Permission.FULL else set()
    return definition.model_dump(mode="json", include=set(differing_fields(definition, DEFAULTS)) - implied)
