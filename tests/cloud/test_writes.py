import pytest

from app.core.github.labels import picked_in
from app.core.github.remote import repository_at
from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.core.problems import Conflict, Problem
from app.runs.delivery import actions as delivery
from tests.support import fake_agent
from tests.support.github.driving import handle_events, on, put_on_github
from tests.support.repositories import git

CHANGE = {"isolation": "worktree", "permission": "edit", "check_command": "test -f fix.txt"}
FIX = "echo fixed > fix.txt; echo Fixed it."


def answering(dawnrun, script, *, check=None, **writes):
    trigger = on("issue_opened", "issue_labeled", "issue_comment")
    return dawnrun.create(script, enabled=True, trigger=trigger, github_writes=writes, check_command=check)


def test_the_answer_is_posted_masked_and_only_allowed_labels_are_added(dawnrun, hub, widgets):
    answering(
        dawnrun, f"echo Saw {hub.token}; echo 'Labels: BUG, urgent'", comment=True, labels=["bug", "docs"]
    )
    number = widgets.open_issue()

    handle_events(dawnrun)
    [run] = handle_events(dawnrun)

    assert widgets.comments_on(number)[0]["body"].startswith("Saw [secret]\n\n<!--")
    assert widgets.labels_of(number) == ["bug"]
    assert "not added: urgent" in dawnrun.text(run, "notice")
    recorded = {entry.subject for entry in dawnrun.activity(run)}
    assert {"Comment on acme/widgets#1", "Label acme/widgets#1 bug"} <= recorded


def test_an_agent_chooses_labels_with_a_tool_that_names_the_allowed_ones(dawnrun, widgets):
    calls = [
        {"mcp": RUN_TOOLS_SERVER, "tool": "choose_labels", "arguments": {"labels": labels}}
        for labels in (["urgent"], ["Docs"])
    ]
    writes = {"labels": ["bug", "docs"]}
    prompt = fake_agent.script(*calls, {"say": "Seen."})
    dawnrun.create(prompt, agent="fake", enabled=True, trigger=on(), github_writes=writes)
    number = widgets.open_issue()

    [run] = handle_events(dawnrun)

    assert widgets.labels_of(number) == ["docs"]
    assert "from: bug, docs" in dawnrun.blocks(run, "tool")[0].data["output"]


@pytest.mark.parametrize(
    ("script", "check"), [("true", None), ("echo Hi; exit 1", None), ("echo Hi", "exit 1")]
)
def test_a_quiet_failed_or_unchecked_run_writes_nothing(dawnrun, hub, widgets, script, check):
    answering(dawnrun, script, check=check, comment=True)
    widgets.open_issue()

    assert len(handle_events(dawnrun)) == 1
    assert hub.asked("POST") == []


def test_a_refused_write_fails_the_run_and_keeps_the_answer_and_the_other_writes(dawnrun, hub, widgets):
    answering(dawnrun, "echo Hello; echo Labels: bug", comment=True, labels=["bug"])
    number = widgets.open_issue()
    hub.fail(403, "POST /comments")

    [run] = handle_events(dawnrun)

    assert (run.status, widgets.labels_of(number)) == ("failed", ["bug"])
    assert "Comment on acme/widgets#1 failed. GitHub refused" in run.message
    assert run.output.startswith("Hello")


def test_a_comment_whose_reply_is_lost_is_posted_once(dawnrun, hub, widgets):
    answering(dawnrun, "echo Hello", comment=True)
    number = widgets.open_issue()
    hub.lose_reply("POST /comments")

    [run] = handle_events(dawnrun)

    assert (run.status, len(widgets.comments_on(number))) == ("completed", 1)


def test_a_checked_change_is_pushed_and_becomes_a_draft_pull_request(dawnrun, widgets, repo):
    origin = put_on_github(repo, widgets)
    automation = dawnrun.create(FIX, workspace=str(repo), github_writes={"pull_request": True}, **CHANGE)

    run = dawnrun.run_now(automation)

    change, pull = dawnrun.change(run), widgets.issues[1]
    assert (run.status, run.checked, change.state) == ("completed", True, "kept")
    assert git(origin, "show", f"{change.branch}:fix.txt") == "fixed"
    assert (pull["draft"], pull["html_url"]) == (True, change.pull_request_url)
    assert pull["body"].startswith(f"**{run.evidence}**\n\nFixed it.")


def test_opening_a_pull_request_by_hand_can_be_tried_again(dawnrun, hub, widgets, repo):
    put_on_github(repo, widgets)
    run = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE))
    hub.fail(403, "POST /pulls")

    with pytest.raises(Problem, match="GitHub refused"):
        delivery.open_pull_request(dawnrun.ctx, run.id)
    urls = {delivery.open_pull_request(dawnrun.ctx, run.id) for _ in range(2)}

    assert urls == {pull["html_url"] for pull in widgets.issues.values()}


def test_a_change_that_is_unchecked_or_has_no_remote_stays_as_it_is(dawnrun, repo):
    unchecked = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE | {"check_command": None}))
    checked = dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), **CHANGE))

    with pytest.raises(Conflict, match="passed its check"):
        delivery.open_pull_request(dawnrun.ctx, unchecked.id)
    with pytest.raises(Conflict, match="no remote"):
        delivery.open_pull_request(dawnrun.ctx, checked.id)
    assert dawnrun.change(checked).state == "awaiting_review"


@pytest.mark.parametrize(
    ("answer", "text", "labels"),
    [
        ("Hi\n\n**Labels:** `Bug`, good first issue\n", "Hi", ["bug", "good first issue"]),
        ("Labels: bug, bug", "", ["bug"]),
        ("Labels: bug\nThat line is quoted.", "Labels: bug\nThat line is quoted.", []),
        ("Hi\nLabels: bug.", "Hi", ["bug"]),
        ("Hi\nLabels: none", "Hi", []),
        ("Hi\r\n### Labels:\r\n\r\n- bug\r\n- `good first issue`", "Hi", ["bug", "good first issue"]),
        ("Hi\n**Labels:**\n1. bug", "Hi", ["bug"]),
        ('Hi\nLabels: ["bug", "good first issue"]', "Hi", ["bug", "good first issue"]),
        ('Hi\n{"labels": ["bug"]}', "Hi", ["bug"]),
        ('Hi\n```json\n{\n  "labels": [\n    "bug"\n  ]\n}\n```', "Hi", ["bug"]),
        ("Hi\n```\nLabels: bug\n```", "Hi", ["bug"]),
        (
            "Try this:\n```yaml\nname: x\nlabels: [bug]\n```",
            "Try this:\n```yaml\nname: x\nlabels: [bug]\n```",
            [],
        ),
    ],
)
def test_labels_are_read_from_the_end_only(answer, text, labels):
    assert picked_in(answer, ["bug", "good first issue"])[:2] == (text, labels)


@pytest.mark.parametrize(
    ("url", "repository"),
    [
        ("https://github.com/acme/widgets.js.git", "acme/widgets.js"),
        ("git@github.com:acme/widgets.git", "acme/widgets"),
        ("git@github.com:42/widgets", "42/widgets"),
        ("ssh://git@ssh.github.com:443/acme/widgets/", "acme/widgets"),
        ("https://example.invalid/acme/widgets.git", None),
        ("/srv/acme/widgets", None),
    ],
)
def test_a_remote_names_a_repository_only_on_the_configured_github(url, repository):
    assert repository_at(url, api_url="https://api.github.com", resolve_ssh_alias=str) == repository
