"""Reads one repository's issues, pull requests and CI results for an agent. Every request is a GET."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

from app.core.problems import Invalid
from app.github.client import GitHub

ANSWER_CHARACTERS = 80_000
BODY_CHARACTERS_IN_A_LIST = 1_000
_READABLE = re.compile(
    r"issues(/comments|/\d+(/(comments|events|timeline))?)?|labels|milestones|releases"
    r"|pulls(/\d+(/(comments|commits|files|reviews|requested_reviewers))?)?"
    r"|commits/[0-9a-f]{7,64}/(check-runs|status)|actions/runs(/\d+(/attempts/\d+)?(/jobs)?)?"
)
_NOISE = re.compile(
    r"(?!html_url)\w*url|node_id|_links|reactions|repo|(head_)?repository|performed_via_\w+|app"
)


def read(github: GitHub, repository: str, request: str) -> str:
    """Returns GitHub's answer as compact JSON. `request` is a path below the repository, with its query."""
    path, _, query = request.strip().lstrip("/").removeprefix(f"repos/{repository}/").partition("?")
    params = dict(parse_qsl(query))
    found: Any
    if path == "search/issues":
        found = _search(github, repository, params)
    elif _READABLE.fullmatch(path):
        found = github.get(object, f"/repos/{repository}/{path}", params)
    else:
        raise Invalid(f"{path[:200]!r} cannot be read. Give a path such as `issues`, `pulls/7` or `labels`.")
    is_index = path in ("issues", "pulls", "releases", "search/issues")
    text = json.dumps(_trimmed(found, is_index), ensure_ascii=False, separators=(",", ":"))
    if len(text) > ANSWER_CHARACTERS:
        return f"{text[:ANSWER_CHARACTERS]}\n[Cut short. Ask for less at a time, with per_page and page.]"
    return text


def _search(github: GitHub, repository: str, params: dict[str, str]) -> list[Any]:
    words = params.get("q", "").replace(f"repo:{repository}", "")
    # These would widen the search to whatever else the token can see.
    if re.search(r"(?i)\b(repo|org|user|owner):", words):
        raise Invalid(f"A search covers only {repository}. Leave out repo:, org: and user:.")
    # GitHub refuses a search that does not say which it wants.
    if not re.search(r"(?i)\b(is|type):(issue|pr|pull-request)\b", words):
        words += " is:issue"
    found = github.get(dict[str, Any], "/search/issues", params | {"q": f"repo:{repository} {words.strip()}"})
    own = f"/repos/{repository}".lower()
    return [item for item in found.get("items", []) if item.get("repository_url", "").lower().endswith(own)]


def _trimmed(value: Any, is_index: bool) -> Any:
    if isinstance(value, list):
        return [_trimmed(each, is_index) for each in value]
    if not isinstance(value, dict):
        return value
    if "login" in value:
        return value["login"]
    kept = {
        key: _trimmed(part, is_index)
        for key, part in value.items()
        if part is not None and not _NOISE.fullmatch(key)
    }
    if is_index and len(kept.get("body", "")) > BODY_CHARACTERS_IN_A_LIST:
        kept["body"] = kept["body"][:BODY_CHARACTERS_IN_A_LIST] + " [Cut short. Read it by its number.]"
    return kept
