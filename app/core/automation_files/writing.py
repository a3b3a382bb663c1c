"""Writes the file for an automation or a group, with only the fields that differ from their defaults."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import yaml

from app.core.automation_files.document import as_body
from app.core.definition import Definition
from app.core.differences import chosen_fields


def write_file(members: Sequence[Definition], *, as_group: bool, follows: Sequence[str | None] = ()) -> str:
    """`follows` has, for each member that is in a chain, the name to write in place of `automation_id`."""
    each_own = [_fields_of(*each) for each in zip_longest(members, follows)]
    shared = {
        name: value
        for name, value in each_own[0].items()
        if all(name in own and own[name] == value for own in each_own)
    }
    if as_group:
        shared.pop("workspace", None)
        rests = [{name: value for name, value in own.items() if name not in shared} for own in each_own]
        shared["workspaces"] = [
            {"workspace": rest["workspace"]} | rest if len(rest) > 1 else rest["workspace"] for rest in rests
        ]
    # A body loses the blank space around it, so a prompt that has some stays a field.
    body = shared.pop("prompt") if as_body(prompt := shared.get("prompt", " ")) == prompt else ""
    frontmatter = yaml.dump(shared, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
    return f"---\n{frontmatter}---\n" + (f"\n{body}\n" if body else "")


def _fields_of(definition: Definition, follows: str | None) -> dict[str, Any]:
    fields = chosen_fields(definition)
    trigger = fields.get("trigger", {})
    if follows:
        del trigger["automation_id"]
        trigger = {"automation": follows} | trigger
    if trigger:
        fields["trigger"] = {"kind": trigger["kind"]} | trigger
    # A file that leaves these out asks for them to be detected.
    return fields | {name: None for name in definition.detected_fields if name not in fields}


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
