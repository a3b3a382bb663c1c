"""The JSON Schema of a file's frontmatter, for editors. It is derived from `Definition`."""

from typing import Any

from app.core.applicability import describe
from app.core.automation_files import SUFFIX
from app.core.automation_files.reading import FileFields


def file_schema() -> dict[str, Any]:
    schema = FileFields.model_json_schema()
    fields, kinds = schema["properties"], schema["$defs"]
    del fields["cloud"], kinds["CloudTarget"], schema["required"]
    for name, field in fields.items():
        if words := describe(name):
            field.setdefault("description", words)
    fields["template"] = {"type": "string", "description": "Start from this template, as the dialog would."}
    for model in kinds.values():
        # A trigger's kind has a default, but nothing else tells which model is meant.
        if "kind" in model.get("properties", ()):
            model["required"] = ["kind", *model.get("required", ())]
    chain = kinds["After"]
    chain["properties"]["automation"] = {"type": "string", "description": f"NAME, for NAME{SUFFIX}."}
    chain["required"].remove("automation_id")
    chain["oneOf"] = [{"required": ["automation"]}, {"required": ["automation_id"]}]
    own = {name: {"$ref": f"#/properties/{name}"} for name in fields}
    member = {"type": "object", "properties": own, "required": ["workspace"], "additionalProperties": False}
    fields["workspaces"] = {
        "description": "An automation for each: a folder, or a `workspace` with the fields that differ.",
        "type": "array",
        "minItems": 1,
        "items": {"anyOf": [{"type": "string"}, member]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": f"The frontmatter of NAME{SUFFIX}",
        "not": {"required": ["workspace", "workspaces"]},
    }
