from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from app.core.github.trigger import CLOUD_EVENTS, GitHubTrigger
from app.core.problems import Conflict, Invalid, NotFound
from app.core.runs.statuses import Status
from app.core.triggers import Daily, Weekly
from app.github import automations, repositories, tasks
from app.github.errors import Refused, Unconfirmed
from app.github.trigger_map import from_trigger_map, to_trigger_map

DIGEST = {"name": "Digest", "prompt": "Summarise new issues.", "tools": ["github/issue_read"]}
HERE = {"repository": "acme/widgets", "local_now": datetime(2026, 1, 5, tzinfo=ZoneInfo("Europe/Oslo"))}
EVERY_EVENT = GitHubTrigger(
    repository="acme/widgets",
    events=tuple(CLOUD_EVENTS),
    query="no:milestone",
    body_substring="/go",
    labels=("bug",),
    assignees=("ada",),
    paths=("src/**",),
    states=("approved",),
    comment_types=("review_comment",),
)
lost_replies = pytest.mark.parametrize("how", ["drop", 502])


def test_an_automation_is_created_disabled_and_for_writers_only_despite_githubs_defaults(hub, repo, github):
    hub.send_unknown_fields()

    created = automations.create(github, repo.name, DIGEST)

    assert automations.get(github, repo.name, created.id).model_dump(mode="json").items() >= DIGEST.items()
    assert repo.automations[created.id]["enabled"] is False
    assert repo.automations[created.id]["require_actor_write_permission"] is True


@pytest.mark.parametrize("trigger", [Daily(time="00:15"), Weekly(day="mon", time="00:30"), EVERY_EVENT])
def test_triggers_pass_githubs_schema_and_come_back_the_same(repo, github, trigger):
    draft = DIGEST | {"triggers": to_trigger_map(trigger, **HERE), "type": "shared"}

    saved = automations.create(github, repo.name, draft)

    assert from_trigger_map(saved.triggers, include_non_writers=False, **HERE) == (trigger, ())
    assert saved.type == "shared"


def test_the_earlier_spelling_of_the_owner_is_read_too(hub, repo, github):
    made = repo.add_automation()
    hub.rewrite = lambda _, body: (
        {k: v for k, v in body.items() if k != "type"} | {"owner_type": "repository"}
    )

    assert automations.get(github, repo.name, made).type == "shared"


def test_lists_are_read_to_their_end(hub, repo, github):
    made = [repo.add_automation() for _ in range(130)]
    hub.repo("acme/unused")

    assert automations.ids_in(github, repo.name) == made
    assert set(automations.own_automations(github).values()) == {repo.name}


def test_refresh_finds_a_repository_past_the_first_hundred_automations(hub, repo, github):
    for _ in range(100):
        repo.add_automation()
    hub.repo("acme/last").add_automation()

    assert set(automations.own_automations(github).values()) == {repo.name, "acme/last"}


def test_an_edit_sends_what_changed_and_the_two_flags(hub, repo, github):
    saved = automations.get(github, repo.name, repo.add_automation(triggers={"discussion_opened": {}}))

    edited = automations.edit(
        github,
        repo.name,
        saved,
        {"name": "New", "prompt": saved.prompt, "require_actor_write_permission": True},
    )

    assert hub.asked("PATCH")[0].body == {
        "name": "New",
        "enabled": True,
        "require_actor_write_permission": True,
    }
    assert (edited.name, edited.triggers) == ("New", {"discussion_opened": {}})


def test_a_removed_trigger_that_lingers_on_github_is_reported(hub, repo, github):
    hub.merges_triggers = True
    saved = automations.get(github, repo.name, repo.add_automation(triggers={"issue_opened": {}}))

    with pytest.raises(Conflict, match="triggers differ"):
        automations.edit(github, repo.name, saved, {"triggers": {"issue_comment": {}}})


def test_a_new_owner_and_a_long_prompt_are_refused_before_anything_is_sent(hub, repo, github):
    saved = automations.get(github, repo.name, repo.add_automation())

    with pytest.raises(Invalid, match="owner"):
        automations.edit(github, repo.name, saved, {"type": "shared"})
    with pytest.raises(Invalid, match="10,000"):
        automations.create(github, repo.name, DIGEST | {"prompt": "x" * 10_001})

    assert len(hub.requests) == 1


def test_refusals_explain_policy_and_eligibility(hub, repo, github):
    repo.writers_only = True
    with pytest.raises(Invalid, match="policy requires write access"):
        automations.create(github, repo.name, DIGEST | {"require_actor_write_permission": False})

    repo.automations_enabled = False
    with pytest.raises(Refused, match="Copilot plan"):
        automations.create(github, repo.name, DIGEST)

    with pytest.raises(NotFound, match="private or internal"):
        automations.create(github, hub.repo("acme/open", private=False).name, DIGEST)


@lost_replies
def test_a_lost_reply_neither_creates_twice_nor_returns_an_identical_older_automation(hub, repo, github, how):
    twin = repo.add_automation(DIGEST["name"], DIGEST["prompt"])
    hub.lose_reply("POST", how=how)

    created = automations.create(github, repo.name, DIGEST)

    assert list(repo.automations) == [twin, created.id]


@lost_replies
def test_an_edit_a_run_and_a_deletion_survive_a_lost_reply(hub, repo, github, how):
    saved = automations.get(github, repo.name, repo.add_automation())
    earlier = repo.add_task(automation=saved.id)
    for method in ("PATCH", "POST", "DELETE"):
        hub.lose_reply(method, how=how)

    draft = {"enabled": False, "triggers": {"issue_opened": {}}}
    assert automations.edit(github, repo.name, saved, draft) == saved.model_copy(update=draft)
    started = automations.run_now(github, repo.name, saved.id)
    automations.delete(github, repo.name, saved.id)

    assert list(repo.tasks) == [earlier, started]
    assert repo.automations == {}
    assert [each.method for each in hub.requests if each.method != "GET"] == ["PATCH", "POST", "DELETE"]


def test_writes_that_did_not_happen_are_not_reported_as_done(hub, repo, github):
    saved = automations.get(github, repo.name, repo.add_automation())
    repo.add_task(automation=saved.id)

    for method, write in {
        "PATCH": lambda: automations.edit(github, repo.name, saved, {"enabled": False}),
        "POST /tasks": lambda: automations.run_now(github, repo.name, saved.id),
        "POST": lambda: automations.create(github, repo.name, {"name": saved.name, "prompt": saved.prompt}),
        "DELETE": lambda: automations.delete(github, repo.name, saved.id),
    }.items():
        hub.fail(500, method)
        with pytest.raises(Unconfirmed):
            write()


def test_deleting_twice_succeeds_but_deleting_without_access_fails(repo, github):
    first, second = repo.add_automation(), repo.add_automation()

    automations.delete(github, repo.name, first)
    automations.delete(github, repo.name, first)
    repo.private = False
    with pytest.raises(Conflict, match="Delete it on GitHub"):
        automations.delete(github, repo.name, second)

    assert list(repo.automations) == [second]


def test_the_task_of_run_now_may_appear_late(repo, github):
    repo.tasks_are_late = True
    task_id = automations.run_now(github, repo.name, repo.add_automation())
    assert tasks.find_task(github, repo.name, task_id) is None

    repo.advance(task_id, "in_progress")

    assert tasks.find_task(github, repo.name, task_id).progress.status is Status.RUNNING


def test_run_now_past_the_usage_limit_says_so(repo, github):
    repo.usage_left = False

    with pytest.raises(Conflict, match="usage limit is reached"):
        automations.run_now(github, repo.name, repo.add_automation())


def test_history_is_the_newest_fifty_runs(hub, repo, github):
    hub.page_size = 20
    automation = repo.add_automation()
    made = [repo.add_task(automation=automation) for _ in range(70)]
    repo.add_task()

    assert [task.id for task in automations.history(github, repo.name, automation)] == made[:-51:-1]


def test_the_catalogs_give_fields_and_tools(hub, repo, github):
    hub.send_unknown_fields()

    catalog = repositories.catalog_of(github, repo.name)
    tool = catalog.tool_groups[0].tools[0]

    assert catalog.events["issue_labeled"] == ["query", "labels"]
    assert (tool.id, tool.scope) == ("github/issue_read", "read")


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ({"private": False}, "public"),
        ({"archived": True}, "archived"),
        ({"my_access": "read"}, "write access"),
    ],
)
def test_an_ineligible_repository_says_why(hub, repo, github, traits, reason):
    hub.repo("acme/other", **traits)

    eligible, other = repositories.list_repositories(github)

    assert eligible.why_ineligible is None
    assert reason in other.why_ineligible
    with pytest.raises(Invalid, match=reason):
        repositories.require_eligible(github, "acme/other")


def test_cloud_settings_are_used_if_readable_and_are_otherwise_unknown(repo, github):
    repo.writers_only = True
    assert repositories.catalog_of(github, repo.name).writers_only is True
    repo.automations_enabled = False
    with pytest.raises(Invalid, match="turn automations off"):
        repositories.require_eligible(github, repo.name)

    repo.access["octo"] = "write"
    assert repositories.require_eligible(github, repo.name) == repositories.CloudSettings()


def test_the_connection_check_only_reads_and_reports_each_step(hub, github):
    hub.fail(403, "/automations")

    signed_in, cloud = repositories.check_connection(github)
    with hub.client("expired") as stale:
        [rejected] = repositories.check_connection(stale)

    assert (signed_in[0], cloud[0], rejected[0]) == (True, False, False)
    assert "Bad credentials" in rejected[1]
    assert {request.method for request in hub.requests} == {"GET"}
