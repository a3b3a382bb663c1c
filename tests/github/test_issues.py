import re

import pytest

from app.core.problems import Invalid
from app.github import issues
from app.github.errors import Refused

CHANGE = {"branch": "dawnrun/fix#1", "base": "main", "title": "Fix", "body": "It is fixed."}


def test_a_comment_is_posted_once_for_each_key(repo, github):
    number = repo.open_issue()

    ids = [issues.comment(github, repo.name, number, "", own="@copilot Go on", key=key).id for key in "aab"]

    assert [each["id"] for each in repo.comments] == [ids[0], ids[2]] == ids[1:]
    assert repo.comments[0]["body"].startswith("@copilot Go on\n\n<!--")


def test_a_long_answer_is_cut_to_fit_and_keeps_its_signature(repo, github):
    comment = issues.comment(github, repo.name, repo.open_issue(), "x" * 100_000, key="run")

    assert "cut to fit" in comment.body
    assert comment.body.endswith("-->")


def test_a_runs_text_mentions_nobody_and_only_dawnruns_own_link_closes_an_issue(repo, github):
    said = "Thanks @ada. Fixes #9."
    long = f"{said} `@bo {'x' * 70_000}`"

    comment = issues.comment(github, repo.name, repo.open_issue(), said, key="run")
    pull = issues.open_draft_pull_request(
        github, repo.name, **CHANGE | {"title": said, "body": long, "own": "Closes #1."}
    )

    live = [re.findall(r"@\w+|(?:Fixes|Closes) #\d", each) for each in (comment.body, pull.title, pull.body)]
    assert (live, pull.title.replace("\u200b", "")) == ([[], [], ["Closes #1"]], said)


def test_only_missing_labels_are_added_and_each_is_noted_before_the_write(hub, repo, github):
    number, notes = repo.open_issue(labels=["Bug"]), []
    hub.lose_reply("POST")

    def remember(note):
        notes.append((note.name, len(hub.asked("POST"))))

    assert issues.add_labels(github, repo.name, number, ["bug", "a/b"], remember=remember) == ["a/b"]
    assert issues.add_labels(github, repo.name, number, ["A/B"], remember=remember) == []
    assert repo.labels_of(number) == ["Bug", "a/b"]
    assert notes == [("a/b", 0)]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_branch_gets_one_draft_pull_request(hub, repo, github, lost):
    repo.open_pull("Unrelated")
    hub.lose_reply("POST", times=lost)

    first = issues.open_draft_pull_request(github, repo.name, **CHANGE)
    again = issues.open_draft_pull_request(github, repo.name, **CHANGE)

    assert first == again
    assert (first.draft, first.branch, len(hub.asked("POST"))) == (True, CHANGE["branch"], 1)


def test_a_refused_pull_request_gives_githubs_detail(repo, github):
    with pytest.raises(Invalid, match=r"made from main.*pushed"):
        issues.open_draft_pull_request(github, repo.name, **CHANGE | {"branch": "main"})


@pytest.mark.parametrize("lost", [0, 1])
def test_an_issue_is_assigned_to_copilot_once_and_followed_to_its_pull_request(hub, repo, github, lost):
    number = repo.open_issue()
    repo.copilot_answers(number)
    hub.lose_reply("POST", times=lost)

    started = [
        issues.assign_to_copilot(github, repo.name, number, instructions="Go", remember=id) for _ in "12"
    ]
    repo.mention(number, source=repo.open_pull(by="ada"))
    assert issues.copilot_pull_request(github, repo.name, number) is None
    pull = repo.copilot_answers(number)

    assert started == [True, False]
    assert repo.assignments == [{"custom_instructions": "Go"}]
    assert issues.copilot_pull_request(github, repo.name, number).number == pull


def test_an_assignment_that_github_ignores_is_a_refusal(repo, github):
    repo.copilot_allowed = False

    with pytest.raises(Refused, match="Copilot plan"):
        issues.assign_to_copilot(github, repo.name, repo.open_issue(), instructions="Go", remember=id)
