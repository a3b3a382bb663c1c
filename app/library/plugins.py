"""What a plugin's folder holds. Reading it runs none of its code."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from app.core.blueprints import SUFFIX, Blueprint
from app.core.blueprints.frontmatter_parser import split_frontmatter
from app.core.mcp_servers import Skill
from app.core.problems import Invalid
from app.library.files import cache_key, read_text, require_file, require_inside
from app.library.manifest import BrokenFile, Layout, Manifest
from app.library.mcp_config import declared_servers
from app.library.templates import read_blueprint_file

__all__ = ["BrokenFile", "Plugin", "read_plugin", "read_skills"]


@dataclass(frozen=True)
class Plugin:
    folder: Path
    name: str
    description: str
    layout: Layout
    templates: tuple[Blueprint, ...]
    skills: tuple[Skill, ...]
    mcp_server_names: tuple[str, ...]
    # Which of hooks, agents, commands and rules it has. None of them is passed on to a run.
    left_out: tuple[str, ...]
    problems: tuple[BrokenFile, ...]


def read_plugin(folder: Path) -> Plugin:
    """Reads a plugin and never raises. Each broken file is listed, and the others are still read."""
    manifest = Manifest(folder)
    return Plugin(
        folder=folder,
        name=manifest.text("name") or manifest.root.name,
        description=manifest.text("description"),
        layout=manifest.layout,
        templates=_templates(manifest),
        skills=read_skills(manifest),
        mcp_server_names=tuple(server.name for server in declared_servers(manifest)),
        left_out=manifest.left_out(),
        problems=tuple(dict.fromkeys(manifest.problems)),
    )


def read_skills(manifest: Manifest) -> tuple[Skill, ...]:
    skills: dict[str, Skill] = {}
    for place in manifest.skill_paths():
        for folder in [place] if os.path.lexists(place / "SKILL.md") else manifest.children(place):
            with manifest.recording_problems(file := folder / "SKILL.md"):
                if os.path.lexists(require_inside(manifest.root, file)):
                    skill = _skill(file, cache_key(require_file(manifest.root, file)))
                    skills.setdefault(skill.name, skill)
    return tuple(skills.values())


def _templates(manifest: Manifest) -> tuple[Blueprint, ...]:
    templates: dict[str, Blueprint] = {}
    for file in _template_files(manifest):
        with manifest.recording_problems(file):
            template = _template(file, cache_key(require_file(manifest.root, file)))
            if template.id in templates:
                raise Invalid(f"Another template has the id {template.id!r}. Give this one its own.")
            templates[template.id] = template
    return tuple(sorted(templates.values(), key=lambda template: template.name.casefold()))


def _template_files(manifest: Manifest) -> list[Path]:
    """Returns the template files in order of name. Of two with one name, the earlier folder's wins."""
    files: dict[str, Path] = {}
    for place in manifest.template_paths():
        with manifest.recording_problems(place):
            for file in [place] if place.is_file() else manifest.children(place):
                if file.name.lower().endswith(SUFFIX):
                    files.setdefault(file.name, file)
    return [files[name] for name in sorted(files)]


@lru_cache(maxsize=1024)
def _template(file: Path, _cache_key: Hashable) -> Blueprint:
    return read_blueprint_file(file)


@lru_cache(maxsize=1024)
def _skill(file: Path, _cache_key: Hashable) -> Skill:
    text = read_text(file)
    keys = split_frontmatter(text)[0] if text.lstrip().startswith("---") else {}
    texts = {key: " ".join(value.split()) for key, value in keys.items() if isinstance(value, str)}
    return Skill(texts.get("name") or file.parent.name, texts.get("description", ""), str(file))
