"""Users, repositories, issues and pull requests."""

from tests.support.github.routing import Refusal, found, route
from tests.support.github.world import COPILOT, ME, user

R = "/repos/{owner}/{repo}"
ISSUE = R + "/issues/{issue_number}"
PULL = R + "/pulls/{pull_number}"


@route("GET", "/user")
def me(request):
    return user(ME)


@route("GET", "/user/repos")
def my_repositories(request):
    return request.page_of([_repository(repo) for repo in request.hub.repos.values()])


@route("GET", R)
def repository(request):
    return _repository(request.repo)


@route("GET", R + "/collaborators/{username}/permission")
def permission(request, login):
    if "authorization" not in request.headers:
        raise Refusal(401, "Requires authentication")
    if request.repo.access[ME] == "read":
        raise Refusal(403, "Must have push access to view collaborator permission.")
    return {"permission": request.repo.access.get(login, "read")}


@route("GET", R + "/copilot/cloud-agent/configuration")
def configuration(request):
    if request.repo.access[ME] != "admin":
        raise Refusal(403, "Must have admin rights to Repository.")
    return {
        "is_automations_enabled": request.repo.automations_enabled,
        "require_write_access_for_automation_triggers": request.repo.writers_only,
    }


@route("GET", R + "/activity")
def activity(request):
    return request.page_of([it for it in request.repo.activity[::-1] if it["ref"] == request.query["ref"]])


@route("GET", R + "/issues")
def issues(request):
    return request.listing(_in_state(request, request.repo.issues.values()))


@route("GET", R + "/issues/events")
def events(request):
    return request.listing(request.repo.events)


@route("GET", R + "/issues/comments")
def comments(request):
    return request.listing(request.repo.comments, direction="asc")


@route("GET", ISSUE)
def issue(request, number):
    return found(request.repo.issues, number)


@route("GET", ISSUE + "/events")
def events_of_issue(request, number):
    return request.page_of(_history(request, number))


@route("GET", ISSUE + "/timeline")
def timeline(request, number):
    mentions = [entry for target, entry in request.repo.mentions if target == int(number)]
    history = [{k: v for k, v in each.items() if k != "assigner"} for each in _history(request, number)]
    return request.listing(history + mentions, direction="asc")


@route("GET", ISSUE + "/comments")
def comments_on_issue(request, number):
    return request.page_of(request.repo.comments_on(issue(request, number)["number"]))


@route("POST", ISSUE + "/comments", 201)
def add_comment(request, number):
    if len(request.body["body"]) > 65_536:
        raise Refusal(422, "Validation Failed", errors="Body is too long")
    return request.repo.comment(issue(request, number)["number"], request.body["body"])


@route("POST", ISSUE + "/labels")
def add_labels(request, number):
    for name in request.body["labels"]:
        request.repo.label(issue(request, number)["number"], name)
    return issue(request, number)["labels"]


@route("POST", ISSUE + "/assignees", 201)
def add_assignees(request, number):
    if request.repo.copilot_allowed and request.body["assignees"] == ["copilot-swe-agent[bot]"]:
        request.repo.assign(issue(request, number)["number"], COPILOT)
        request.repo.assignments.append(request.body.get("agent_assignment"))
    return issue(request, number)


@route("GET", R + "/pulls")
def pulls(request):
    repo, head = request.repo, request.query.get("head")
    owner = repo.name.partition("/")[0]
    numbers = [n for n, each in repo.pulls.items() if head in (None, f"{owner}:{each['head']['ref']}")]
    return request.listing(_in_state(request, [_pull(repo, n) for n in numbers if n in repo.issues]))


@route("POST", R + "/pulls", 201)
def open_pull(request):
    repo, body = request.repo, request.body
    taken = [each["head"]["ref"] for n, each in repo.pulls.items() if repo.issues[n]["state"] == "open"]
    if body["head"] in (*taken, body["base"]):
        raise Refusal(422, "Validation Failed", errors=f"No pull request can be made from {body['head']}")
    options = {"branch": body["head"], "base": body["base"], "draft": body.get("draft", False)}
    return _pull(repo, repo.open_pull(body["title"], body.get("body"), **options))


@route("GET", R + "/pulls/comments")
def review_comments(request):
    return request.listing(request.repo.review_comments, direction="asc")


@route("GET", PULL)
def pull(request, number):
    found(request.repo.pulls, number)
    return _pull(request.repo, int(number))


@route("PATCH", PULL)
def close_pull(request, number):
    assert request.body == {"state": "closed"}
    request.repo.close(int(number))
    return pull(request, number)


@route("GET", PULL + "/comments")
def review_comments_on_pull(request, number):
    comments = request.repo.review_comments
    return request.page_of([it for it in comments if it["pull_request_url"].endswith(f"/{number}")])


@route("GET", PULL + "/reviews")
def reviews(request, number):
    return request.page_of(
        [it for it in request.repo.reviews if it["pull_request_url"].endswith(f"/{number}")]
    )


@route("GET", PULL + "/files")
def files(request, number):
    return request.page_of(found(request.repo.files, number))


def _repository(repo):
    return {
        "id": repo.id,
        "name": repo.name.partition("/")[2],
        "full_name": repo.name,
        "html_url": repo.html_url,
        "private": repo.private,
        "archived": repo.archived,
        "default_branch": "main",
        "permissions": {"pull": True, "push": repo.access[ME] != "read", "admin": repo.access[ME] == "admin"},
    }


def _pull(repo, number):
    fields = repo.issues[number] | repo.pulls[number] | repo.issues[number]["pull_request"]
    return {name: value for name, value in fields.items() if name not in ("pull_request", "repository_url")}


def _history(request, number):
    subject = issue(request, number)
    entries = [each for each in request.repo.events if each["issue"] is subject]
    return [{name: value for name, value in each.items() if name != "issue"} for each in entries]


def _in_state(request, records):
    return [each for each in records if request.query.get("state", "open") in ("all", each["state"])]
