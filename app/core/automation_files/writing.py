"""Writes the file for an automation or a group, with only the fields that differ from their defaults."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from app.core.definition import Definition, chosen_fields
from app.core.frontmatter import as_body


class Described(NamedTuple):
    """An automation, or the settings of a group."""

    definition: Definition
    # In a chain, the name to write in place of `automation_id`.
    follows: str | None = None
    needs_review: bool = False

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = self.definition.model_dump(mode="json") | {"needs_review": self.needs_review}
        trigger = fields["trigger"]
        if self.follows:
            del trigger["automation_id"]
            trigger = {"automation": self.follows} | trigger
        return fields | {"trigger": {"kind": trigger["kind"]} | trigger}


def write_file(whole: Described, members: Sequence[Described] = ()) -> str:
    common, definition = whole.fields(), whole.definition
    # A file that leaves out a command asks for it to be detected.
    stated = {*chosen_fields(definition), *definition.detected_fields, whole.needs_review and "needs_review"}
    shared = {name: value for name, value in common.items() if name in stated}
    if members:
        shared["workspaces"] = [_item(each.fields(), common) for each in members]
    # A body loses the blank space around it, so a prompt that has some stays a field.
    body = shared.pop("prompt") if as_body(prompt := shared.get("prompt", " ")) == prompt else ""
    frontmatter = yaml.dump(shared, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
    return f"---\n{frontmatter}---\n" + (f"\n{body}\n" if body else "")


def _item(member: dict[str, Any], common: dict[str, Any]) -> object:
    own = {name: value for name, value in member.items() if value != common[name]}
    if "permission" in own and not (member["sandbox"] == common["sandbox"] == "strict"):
        # The level `full` implies a sandbox, which another level does not inherit.
        own["sandbox"] = member["sandbox"]
    return {"workspace": own["workspace"]} | own if len(own) > 1 else own["workspace"]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # YAML takes these characters for line breaks, and keeps them only as escapes.
    style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
