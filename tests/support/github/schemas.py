"""GitHub's published schemas, as a check on the fake and on what Dawnrun sends it.

@octokit/openapi covers all but automations. githubkit-schemas covers those in an earlier revision, so
they are translated back first. Run now and the later trigger ids have no published schema.
"""

import json
import warnings
from functools import cache
from pathlib import Path

from tests.support.needs import need

OPENAPI = Path(__file__).parents[3] / ".venv/octokit-openapi-24.0.0.json"

# In GitHub's guide to assigning Copilot, but not in the operation's schema.
UNPUBLISHED_FIELDS = {"agent_assignment"}
LATER_TRIGGERS = {
    "issue_closed",
    "issue_reopened",
    "pull_request_closed",
    "pull_request_reopened",
    "pull_request_converted_to_draft",
    "pull_request_review_dismissed",
    "pull_request_review_thread_resolved",
    "pull_request_review_thread_unresolved",
}


class Mismatch(Exception):
    pass


def require_schemas():
    need(OPENAPI.exists(), f"GitHub's OpenAPI description (make .venv/{OPENAPI.name})")


def check_request(method, template, query, body):
    if "/automations" in template:
        if model := _AUTOMATION_REQUESTS.get((method, template.partition("/automations")[2])):
            _check_model(model, body)
        return
    parameters = _parameters(method, template)
    for name, value in query.items():
        if name not in parameters:
            raise Mismatch(f"{name} is not a parameter")
        _check(parameters[name], int(value) if parameters[name].get("type") == "integer" else value)
    if body is not None:
        published = {name: value for name, value in body.items() if name not in UNPUBLISHED_FIELDS}
        _check(_schema(method, template, "requestBody"), published)


def checked_reply(method, template, status, body):
    """Add the required fields that the fake doesn't model, such as avatars, and check the whole."""
    if body is None:
        return None
    if "/automations" in template:
        _check_automation_reply(method, template, body)
        return body
    schema = _schema(method, template, "responses", str(status))
    body = _filled(schema, body)
    # Long lists repeat one shape, and checking them all is slow.
    _check(schema, body[:3] + body[3:][-2:] if isinstance(body, list) else body)
    return body


@cache
def _description():
    return json.loads(OPENAPI.read_bytes())


@cache
def _component(reference):
    _, _, kind, name = reference.split("/")
    return _strict(_description()["components"][kind][name])


@cache
def _parameters(method, template):
    listed = _strict(_description()["paths"][template][method.lower()].get("parameters", []))
    return {each["name"]: each["schema"] for each in listed if each["in"] == "query"}


@cache
def _schema(method, template, *keys):
    part = _description()["paths"][template][method.lower()]
    for key in keys:
        part = part[key]
    return _strict(part)["content"]["application/json"]["schema"]


def _strict(node):
    """OpenAPI 3.0 as plain JSON Schema in which an undeclared field is a mistake."""
    if isinstance(node, list):
        return [_strict(each) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _component(node["$ref"])
    node = {key: _strict(value) for key, value in node.items() if key not in ("example", "examples")}
    for part in node.pop("allOf", []):
        node = part | node | {"properties": node.get("properties", {}) | part.get("properties", {})}
    if node.get("properties") and node.get("type") == "object":
        # The description requires a few fields that it forgets to declare.
        node["properties"] = {name: {"nullable": True} for name in node.get("required", [])} | node[
            "properties"
        ]
        node.setdefault("additionalProperties", False)
    if node.get("nullable") is True and "type" in node and isinstance(node["type"], str):
        node["type"] = [node["type"], "null"]
        if "enum" in node:
            node["enum"] = [*node["enum"], None]
    return node


def _check(schema, value):
    from jsonschema import Draft7Validator
    from jsonschema.exceptions import best_match

    if error := best_match(Draft7Validator(schema).iter_errors(value)):
        raise Mismatch(f"{error.json_path}: {error.message[:300]}")


def _filled(schema, value):
    if isinstance(value, list):
        return [_filled(schema.get("items", {}), each) for each in value]
    if not isinstance(value, dict):
        return value
    for option in schema.get("anyOf", schema.get("oneOf", [])):
        # Take the first shape that declares all that the fake has set.
        if value.keys() <= option.get("properties", {}).keys():
            return _filled(option, value)
    properties = schema.get("properties", {})
    blanks = {name: _blank(properties[name]) for name in schema.get("required", []) if name not in value}
    return blanks | {name: _filled(properties.get(name, {}), each) for name, each in value.items()}


def _blank(schema):
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("format") == "date-time":
        return "2020-01-01T00:00:00Z"
    blanks = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
    return _filled(schema, blanks.get(schema.get("type"), {}))


_REPO = "AgentsReposOwnerRepoAutomations"
_AUTOMATION_REQUESTS = {("POST", ""): f"{_REPO}PostBody", ("PATCH", "/{id}"): f"{_REPO}AutomationIdPatchBody"}
_AUTOMATION_REPLIES = {
    ("GET", ""): f"{_REPO}GetResponse200",
    ("POST", ""): f"{_REPO}PostResponse201",
    ("GET", "/{id}"): f"{_REPO}AutomationIdGetResponse200",
    ("PATCH", "/{id}"): f"{_REPO}AutomationIdPatchResponse200",
    ("GET", "/{id}/tasks"): "AgentsAutomationsAutomationIdTasksGetResponse200",
    ("GET", "/available-triggers"): "AgentsAutomationsAvailableTriggersGetResponse200Items",
    ("GET", "/available-tools"): "AgentsAutomationsAvailableToolsGetResponse200Items",
}


def _check_automation_reply(method, template, body):
    model = _AUTOMATION_REPLIES.get((method, template.partition("/automations")[2]))
    if template == "/agents/automations":
        model = "AgentsAutomationsGetResponse200Items"
    if model:
        for item in body if isinstance(body, list) else body.get("tool_groups", [body]):
            _check_model(model, item)


def _check_model(name, value):
    from githubkit_schemas.v2026_03_10 import models

    value = _as_first_revision(value)
    with warnings.catch_warnings(action="ignore"):
        try:
            parsed = getattr(models, name).model_validate_json(json.dumps(value), strict=True)
        except ValueError as error:
            raise Mismatch(str(error)[:600]) from None
        kept = parsed.model_dump(mode="json", by_alias=True, exclude_unset=True)
    # The models drop unknown keys without a word.
    if kept != value:
        raise Mismatch(f"{name} keeps only {kept} of {value}")


def _as_first_revision(value):
    value = dict(value)
    if "automations" in value:
        value["automations"] = [_as_first_revision(each) for each in value["automations"]]
    if "type" in value:
        value["owner_type"] = {"personal": "user", "shared": "repository"}.get(value.pop("type"), "?")
    if "triggers" in value:
        value["triggers"] = {
            name: {key: each for key, each in entry.items() if key != "allow_copilot_triggers"}
            for name, entry in value["triggers"].items()
            if name not in LATER_TRIGGERS
        }
    return value
