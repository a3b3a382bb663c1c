"""Cloud automations, their catalogs, and agent tasks."""

from tests.support.github.routing import Refusal, found, route
from tests.support.github.world import ME

A = "/agents/repos/{owner}/{repo}/automations"
T = "/agents/repos/{owner}/{repo}/tasks"

_TEXT = {"type": "string"}
_LIST = {"type": "array", "items": _TEXT}
_FIELDS = {
    "query": ("Query", _TEXT),
    "body_substring": ("Comment text", _TEXT),
    "labels": ("Labels added", _LIST),
    "assignees": ("Assignees", _LIST),
    "paths": ("Changed paths", _LIST),
    "states": ("Review states", ["approved", "changes_requested", "commented"]),
    "comment_types": ("Comment types", ["timeline_comment", "review_comment"]),
    "cadence": ("Cadence", ["hourly", "daily", "weekly"]),
}
TRIGGERS = {
    "interval": "cadence",
    "issue_opened": "query",
    "issue_closed": "query",
    "issue_labeled": "query labels",
    "issue_assigned": "query assignees",
    "issue_comment": "body_substring",
    "sub_issue_added": "query",
    "pull_request_opened": "query paths",
    "pull_request_synchronize": "query paths",
    "pull_request_merged": "query paths",
    "pull_request_merge_conflict": "query paths",
    "pull_request_labeled": "query paths labels",
    "pull_request_review_submitted": "query paths states",
    "pull_request_comment": "comment_types body_substring",
    "discussion_opened": "",
}
TOOLS = {
    "Issues": {"github/issue_read": ("Read issue", "read"), "github/issue_write": ("Edit issue", "write")},
    "Pull requests": {"github/create_pull_request": ("Create pull request", "write")},
}


@route("GET", "/agents/automations")
def my_automations(request):
    mine = []
    for repo in request.hub.repos.values():
        owner, name = repo.name.split("/")
        home = {"repository": {"id": repo.id, "owner": owner, "name": name}}
        mine += [_summary(each) | home for each in repo.automations.values()]
    return request.page_of(mine)


@route("GET", A)
def automations(request):
    summaries = [_summary(each) for each in _automations(request).values()]
    return {"automations": request.page_of(summaries), "total_count": len(summaries)}


@route("POST", A, 201)
def create(request):
    _validate(request)
    return request.repo.automations[request.repo.add_automation(**request.body)]


@route("GET", A + "/available-triggers")
def available_triggers(request):
    _automations(request)
    return [
        _entry(name, name.replace("_", " ").capitalize())
        | {"supports_run_now": name == "interval", "fields": [_field(each) for each in fields.split()]}
        for name, fields in TRIGGERS.items()
    ]


@route("GET", A + "/available-tools")
def available_tools(request):
    _automations(request)
    groups = [
        {"id": group.lower(), "title": group}
        | {"tools": [_entry(tool, title) | {"scope": scope} for tool, (title, scope) in tools.items()]}
        for group, tools in TOOLS.items()
    ]
    return {"tool_groups": groups, "mcp_servers": []}


@route("GET", A + "/{id}")
def automation(request, automation_id):
    return found(_automations(request), automation_id)


@route("PATCH", A + "/{id}")
def edit(request, automation_id):
    saved, changes = automation(request, automation_id), dict(request.body)
    _validate(request)
    if request.hub.merges_triggers and "triggers" in changes:
        changes["triggers"] = saved.get("triggers", {}) | changes["triggers"]
    saved |= changes | {"updated_at": request.hub.stamp()}
    return saved


@route("DELETE", A + "/{id}", 204)
def delete(request, automation_id):
    del request.repo.automations[automation(request, automation_id)["id"]]


@route("POST", A + "/{id}/tasks", 202)
def run_now(request, automation_id):
    repo, prompt = request.repo, automation(request, automation_id)["prompt"]
    if request.body != {"event": "manual"}:
        raise Refusal(422, "Validation Failed", errors="event must be manual")
    if not repo.usage_left:
        raise Refusal(409, "Usage limit reached")
    task_id = repo.add_task(prompt, automation=automation_id, hidden=repo.tasks_are_late)
    return {"task_id": task_id, "automation_id": automation_id, "event": "manual"}


@route("GET", A + "/{id}/tasks")
def history(request, automation_id):
    automation(request, automation_id)
    records = [each for each in _visible_tasks(request).values() if each["automation"] == automation_id]
    return {"tasks": request.listing([each["task"] for each in records])}


@route("GET", T)
def tasks(request):
    return {"tasks": request.listing([each["task"] for each in _visible_tasks(request).values()])}


@route("POST", T, 201)
def start_task(request):
    if not request.repo.copilot_allowed:
        raise Refusal(403, "Forbidden")
    return request.repo.tasks[request.repo.add_task(**request.body)]["task"]


@route("GET", T + "/{task_id}")
def task(request, task_id):
    record = found(_visible_tasks(request), task_id)
    return record["task"] | {"sessions": [record["session"]]}


def _automations(request):
    if not request.repo.private:
        raise Refusal(404, "Not Found")
    if not request.repo.automations_enabled:
        raise Refusal(403, "Automations are disabled for this repository")
    return request.repo.automations


def _validate(request):
    _automations(request)
    body, repo = request.body, request.repo
    if repo.access[ME] == "read":
        raise Refusal(403, "Write access is required")
    mistakes = {
        "a field is null": None in body.values(),
        "prompt is too long": len(body.get("prompt") or "") > 10_000,
        "unknown tool": any(
            all(it not in group for group in TOOLS.values()) for it in body.get("tools") or []
        ),
        "policy requires write access": repo.writers_only
        and body.get("require_actor_write_permission") is False,
    }
    for mistake, made in mistakes.items():
        if made:
            raise Refusal(422, "Validation Failed", errors=mistake)


def _visible_tasks(request):
    return {task_id: each for task_id, each in request.repo.tasks.items() if not each["hidden"]}


def _summary(automation):
    return {name: value for name, value in automation.items() if name not in ("prompt", "tools")}


def _entry(entry_id, title):
    return {"id": entry_id, "title": title, "description": f"{title}."}


def _field(name):
    label, schema = _FIELDS[name]
    required = isinstance(schema, list)
    schema = {"type": "array", "items": _TEXT | {"enum": schema}} if required else schema
    return {"id": name, "label": label, "required": required, "schema": schema}
