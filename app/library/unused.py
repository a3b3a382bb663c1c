"""Finds the files of a plugin that look meant for it, but are not where its layout puts them."""

import os
from pathlib import Path

from app.core.blueprints import SUFFIX
from app.library.manifest import BrokenFile, Manifest


def misplaced_files(folder: Path) -> list[BrokenFile]:
    manifest = Manifest(folder)
    root, read = manifest.root, [file for file, _ in manifest.mcp_declarations()]
    expected = "mcp.json" if manifest.layout == "Agent Plugins" else ".mcp.json"
    found = [
        BrokenFile(name, f"A plugin of the {manifest.layout} layout declares MCP servers in {expected}.")
        for name in ("mcp.json", ".mcp.json")
        if name != expected and os.path.lexists(root / name) and root / name not in read
    ]
    if os.path.lexists(root / "SKILL.md") and root not in manifest.skill_paths():
        found.append(BrokenFile("SKILL.md", "A skill goes in skills/<name>/SKILL.md."))
    places = manifest.template_paths()
    found += [
        BrokenFile(
            os.fsencode(file.relative_to(root)).decode(errors="replace"),
            "A template goes directly in automations/.",
        )
        for place in (root, *manifest.children(root / "automations"))
        if place not in places
        for file in manifest.children(place)
        if file.name.lower().endswith(SUFFIX) and file not in places
    ]
    return found
