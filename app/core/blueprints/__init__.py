"""The portable part of an automation: VS Code's `.automation.md` file."""

from app.core.blueprints.blueprint import SUFFIX, Blueprint, BlueprintFile, BlueprintRefused
from app.core.blueprints.reading import read_blueprint
from app.core.blueprints.writing import write_blueprint

__all__ = ["SUFFIX", "Blueprint", "BlueprintFile", "BlueprintRefused", "read_blueprint", "write_blueprint"]
