import random
from datetime import timedelta

import pytest
from pydantic import TypeAdapter

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import POLLABLE, GitHubTrigger
from app.core.problems import Unavailable
from app.github import issues
from app.github.errors import SignedOut, Unconfirmed
from app.github.feeds import MAX_SEEN, Position, Positions
from app.github.polling import poll
from tests.support.github import COPILOT

POSITIONS = TypeAdapter(Positions)


class Watcher:
    """Polls as if Dawnrun restarted each time: all that it keeps goes through JSON."""

    def __init__(self, github, repo, *events, **filters):
        self.github, self.stored, self.notes = github, "{}", []
        self.trigger = GitHubTrigger(repository=repo.name, events=events, **filters)
        assert self.poll() == []

    def poll(self):
        positions = POSITIONS.validate_json(self.stored)
        events, positions, _ = poll(self.github, self.trigger, positions, load_own_changes=lambda: self.notes)
        self.stored = POSITIONS.dump_json(positions)
        return [RepositoryEvent.model_validate_json(event.model_dump_json()) for event in events]

    def numbers(self):
        return [event.number for event in self.poll()]


def test_five_issues_opened_during_sleep_come_once_each_without_the_backlog(hub, repo, github):
    hub.page_size = 2
    backlog = [repo.open_issue() for _ in range(7)]
    watcher = Watcher(github, repo, "issue_opened", "issue_comment")
    opened = []
    for _ in range(5):
        hub.wait(hours=9)
        opened.append(repo.open_issue(by="ada"))
    repo.edit(backlog[0], title="Edited")

    assert watcher.numbers() == opened

    for number in opened:
        issues.comment(github, repo.name, number, "Triaged", key=str(number))
    assert watcher.poll() == []


def test_every_pollable_event_is_detected_in_order(hub, repo, github):
    hub.send_unknown_fields()
    pull = repo.open_pull()
    watcher = Watcher(github, repo, *POLLABLE)
    issue = pull + 1
    story = {
        "issue_opened": lambda: repo.open_issue(),
        "issue_labeled": lambda: repo.label(issue, "bug"),
        "issue_assigned": lambda: repo.assign(issue, "stranger"),
        "issue_comment": lambda: repo.comment(issue, "Hello"),
        "issue_closed": lambda: repo.close(issue),
        "issue_reopened": lambda: repo.reopen(issue),
        "pull_request_labeled": lambda: repo.label(pull, "bug"),
        "pull_request_assigned": lambda: repo.assign(pull, "ada"),
        "pull_request_converted_to_draft": lambda: repo.record(pull, "convert_to_draft"),
        "pull_request_ready_for_review": lambda: repo.record(pull, "ready_for_review"),
        "pull_request_review_requested": lambda: repo.record(pull, "review_requested"),
        "pull_request_review_submitted": lambda: repo.review(pull),
        "pull_request_review_dismissed": lambda: repo.record(pull, "review_dismissed"),
        "pull_request_comment": lambda: repo.comment(pull, "Here", inline=True),
        "pull_request_closed": lambda: repo.close(pull),
        "pull_request_reopened": lambda: repo.reopen(pull),
        "pull_request_synchronize": lambda: repo.push(pull),
        "pull_request_opened": lambda: repo.open_pull(),
        "pull_request_merged": lambda: repo.merge(issue + 1),
    }
    for act in story.values():
        act()

    assert story.keys() == set(POLLABLE) - {"workflow_failed"}
    assert [event.event for event in watcher.poll()] == list(story)
    assert watcher.poll() == []


def test_an_event_holds_its_issue_and_its_actor(repo, github):
    number = repo.open_issue("Crash \0\ud800", "Steps", by="stranger", labels=["bug"])
    watcher = Watcher(github, repo, "issue_comment")
    comment = repo.comment(number, "Please look", by="ada")

    [event] = watcher.poll()

    assert (event.title, event.body, event.labels) == ("Crash \ufffd\ufffd", "Steps", ("bug",))
    assert (event.actor, event.author) == ("ada", "stranger")
    assert (event.comment, event.url) == ("Please look", comment["html_url"])


@pytest.mark.parametrize("seed", range(4))
def test_each_event_comes_once_whatever_the_timing_edits_and_outages(hub, repo, github, seed):
    chance = random.Random(seed)
    hub.page_size, hub.tick = 4, timedelta(0)
    repo.open_issue()
    watcher = Watcher(github, repo, "issue_opened", "issue_comment", "issue_labeled")
    expected, found = [], []
    for step in range(70):
        hub.wait(seconds=chance.choice([0, 0, 0, 1, 599, 600, 601, 90_000]))
        number, text = chance.choice(list(repo.issues)), f"step {step}"
        match chance.choice(["open", "comment", "label", "edit", "poll"]):
            case "open":
                expected.append(repo.issues[repo.open_issue(text)]["title"])
            case "comment":
                expected.append(repo.comment(number, text)["body"])
            case "label":
                expected.append(repo.label(number, text) or text)
            case "edit":
                repo.edit(number, body=text)
                for comment in repo.comments_on(number):
                    repo.edit_comment(comment, comment["body"])
            case "poll":
                hub.fail(503, chance.choice(["/issues", "/events", "/comments"]))
                with pytest.raises(Unavailable):
                    watcher.poll()
                found += watcher.poll()
    found += watcher.poll()

    assert sorted(event.comment or event.label_added or event.title for event in found) == sorted(expected)
    assert len({event.key for event in found}) == len(found)


@pytest.mark.parametrize("minutes", [5, 11, 3 * 24 * 60])
def test_an_item_that_shows_up_after_a_newer_one_is_not_lost(hub, repo, github, minutes):
    watcher = Watcher(github, repo, "issue_opened")
    late = repo.open_issue()
    hub.wait(minutes=minutes)
    prompt = repo.open_issue()
    held_back = repo.issues.pop(late)
    assert watcher.numbers() == [prompt]

    repo.issues[late] = held_back

    assert watcher.numbers() == [late]


def test_an_issue_that_arrives_between_two_pages_causes_no_duplicate(hub, repo, github):
    hub.page_size = 2
    watcher = Watcher(github, repo, "issue_opened")
    for _ in range(3):
        repo.open_issue()
    hub.rewrite = lambda _, body: (len(repo.issues) > 3 or repo.open_issue()) and body

    assert [watcher.numbers(), watcher.numbers()] == [[1, 2, 3], [4]]


def test_a_repeated_poll_gives_the_same_keys(repo, github):
    pull = repo.open_pull()
    watcher = Watcher(github, repo, "pull_request_synchronize", "pull_request_comment")
    stored = watcher.stored
    repo.push(pull)
    first = watcher.poll()
    repo.comment(pull, "Later")
    watcher.stored = stored

    assert watcher.poll()[0].key == first[0].key


def test_a_quiet_repository_costs_only_304s(hub, repo, github):
    repo.review(repo.open_pull())
    watcher = Watcher(github, repo, *POLLABLE)
    watcher.poll()
    hub.requests.clear()

    watcher.poll()

    assert [request.status for request in hub.requests] == [304] * 7


@pytest.mark.parametrize(
    ("event", "filters", "path"),
    [
        ("issue_opened", {}, "issues"),
        ("issue_labeled", {}, "issues/events"),
        ("pull_request_comment", {"comment_types": ["review_comment"]}, "pulls"),
        ("pull_request_synchronize", {}, "pulls"),
    ],
)
def test_only_the_list_that_the_trigger_needs_is_asked_for(hub, repo, github, event, filters, path):
    Watcher(github, repo, event, **filters)

    assert [request.path for request in hub.requests] == [f"/repos/{repo.name}/{path}"]


def test_the_first_poll_does_not_read_the_whole_backlog(hub, repo, github):
    hub.page_size, hub.tick = 3, timedelta(hours=1)
    for _ in range(30):
        repo.open_issue()

    Watcher(github, repo, "issue_opened")

    assert len(hub.requests) == 1


def test_a_push_to_a_long_idle_pull_request_counts_and_a_comment_does_not(hub, repo, github):
    hub.page_size, hub.tick = 2, timedelta(days=1)
    pulls = [repo.open_pull() for _ in range(7)]
    watcher = Watcher(github, repo, "pull_request_synchronize")
    repo.push(pulls[0])
    repo.comment(pulls[1], "Any news?")

    assert [watcher.numbers(), watcher.numbers()] == [[pulls[0]], []]


def test_a_push_counts_as_its_pushers_and_as_the_authors_only_if_github_does_not_say(hub, repo, github):
    ours, theirs = repo.open_pull(by="ada"), repo.open_pull(by="stranger")
    watcher = Watcher(github, repo, "pull_request_synchronize")
    repo.push(ours, by="stranger")
    repo.push(theirs, by="ada")
    assert [(event.number, event.actor) for event in watcher.poll()] == [(theirs, "ada")]

    hub.fail(404, "/activity")
    repo.push(ours)
    assert [(event.number, event.actor) for event in watcher.poll()] == [(ours, "ada")]


def test_a_push_before_its_pull_request_is_first_seen_counts_and_one_to_dawnruns_own_does_not(repo, github):
    watcher = Watcher(github, repo, "pull_request_synchronize")
    pushed, _untouched = repo.open_pull(), repo.open_pull()
    own = issues.open_draft_pull_request(github, repo.name, branch="fix", base="main", title="Fix", body="")
    repo.push(pushed)
    assert watcher.numbers() == [pushed]

    repo.push(own.number)
    assert watcher.poll() == []


def test_a_poll_of_a_busy_repository_still_reads_one_page(hub, repo, github):
    watcher, hub.tick = Watcher(github, repo, "issue_opened", include_non_writers=True), timedelta(hours=1)
    opened = [repo.open_issue() for _ in range(150)]
    assert watcher.numbers() == opened
    hub.requests.clear()

    assert ([repo.open_issue()], 1) == (watcher.numbers(), len(hub.requests))


def test_old_and_draft_reviews_start_nothing(hub, repo, github):
    pull = repo.open_pull()
    repo.review(pull, body="Old")
    hub.wait(days=1)
    repo.review(repo.open_pull(), body="Recent")
    watcher = Watcher(github, repo, "pull_request_review_submitted", states=["approved"])
    for state in ("PENDING", "COMMENTED", "APPROVED"):
        repo.review(pull, state, state)

    assert [event.comment for event in watcher.poll()] == ["APPROVED"]


def test_a_comment_drafted_long_before_its_review_comes_once_however_it_is_edited(hub, repo, github):
    pull, drafted_at = repo.open_pull(), hub.stamp()
    watcher = Watcher(github, repo, "pull_request_comment")
    hub.wait(hours=1)
    repo.comment(pull, "Meanwhile", inline=True)
    assert [event.comment for event in watcher.poll()] == ["Meanwhile"]
    assert watcher.poll() == []

    comment = repo.review_with_comment(pull, "Drafted", drafted_at=drafted_at)
    comment["updated_at"] = drafted_at
    assert [event.comment for event in watcher.poll()] == ["Drafted"]

    for minutes in (1, 60, 60):
        hub.wait(minutes=minutes)
        repo.edit_comment(comment, "Edited")
        assert watcher.poll() == []


def test_a_comment_in_a_pending_review_waits_for_the_review(hub, repo, github):
    pull = repo.open_pull()
    watcher = Watcher(github, repo, "pull_request_comment")
    repo.review_with_comment(pull, "Drafted", drafted_at=hub.stamp())
    del repo.reviews[-1]["submitted_at"]
    assert watcher.poll() == []

    hub.wait(hours=1)
    repo.reviews[-1]["submitted_at"] = repo.edit(pull)

    assert watcher.numbers() == [pull]


def test_paths_are_fetched_only_for_pull_requests_that_match_otherwise(hub, repo, github):
    watcher = Watcher(github, repo, "pull_request_opened", paths=["docs/"], query="-wip")
    docs, moved, huge = repo.open_pull(files=["docs/a.md"]), repo.open_pull(files=["a.md"]), repo.open_pull()
    repo.files[moved][0]["previous_filename"] = "docs/a.md"
    hub.fail(422, f"/{huge}/files")
    repo.open_pull(files=["src/a.py"])
    repo.open_pull("WIP", files=["docs/b.md"])

    assert watcher.numbers() == [docs, moved]
    assert len(hub.asked("/files")) == 4


def test_an_edited_trigger_keeps_its_position_and_gains_no_backlog(hub, repo, github):
    watcher = Watcher(github, repo, "issue_opened")
    repo.comment(repo.open_issue(), "Before the edit")
    watcher.trigger = GitHubTrigger(repository=repo.name, events=["issue_opened", "issue_comment"])
    assert [event.event for event in watcher.poll()] == ["issue_opened"]


def test_a_comment_on_a_deleted_issue_holds_nothing_up(repo, github):
    gone, kept = repo.open_issue(), repo.open_issue()
    watcher = Watcher(github, repo, "issue_comment")
    repo.comment(gone, "First")
    repo.comment(kept, "Second")
    del repo.issues[gone]

    assert watcher.numbers() == [kept]


def test_dawnruns_comments_and_pull_requests_start_nothing_but_its_users_do(repo, github):
    watcher = Watcher(github, repo, "pull_request_opened", "pull_request_comment")
    pull = issues.open_draft_pull_request(github, repo.name, branch="fix", base="main", title="Fix", body="")
    own = issues.comment(github, repo.name, pull.number, "Done", key="run")
    quotation = "".join(f"> {line}\n" for line in own.body.splitlines()) + "\nNot quite."
    repo.comment(pull.number, quotation)

    assert [event.comment for event in watcher.poll()] == [quotation]


def test_dawnruns_label_starts_nothing_but_the_same_label_by_hand_does(repo, github):
    number, other = repo.open_issue(), repo.open_issue()
    watcher = Watcher(github, repo, "issue_labeled")
    repo.label(number, "bug")
    repo.unlabel(number, "bug")
    issues.add_labels(github, repo.name, number, ["bug"], remember=watcher.notes.append)
    repo.label(other, "bug")
    repo.unlabel(number, "bug")
    repo.label(number, "bug")

    before, _own, elsewhere, after = (it["id"] for it in repo.events if it["event"] == "labeled")
    assert [int(event.key.rpartition(":")[2]) for event in watcher.poll()] == [before, elsewhere, after]


def test_a_label_that_dawnrun_failed_to_add_does_not_hide_a_later_one_by_hand(hub, repo, github):
    number = repo.open_issue()
    watcher = Watcher(github, repo, "issue_labeled")
    hub.fail(500, "POST")
    with pytest.raises(Unconfirmed):
        issues.add_labels(github, repo.name, number, ["bug"], remember=watcher.notes.append)
    hub.wait(minutes=3)
    repo.label(number, "bug")

    assert watcher.numbers() == [number]


def test_handing_an_issue_to_copilot_and_its_answer_start_nothing(repo, github):
    number, by_hand = repo.open_issue(), repo.open_issue()
    watcher = Watcher(github, repo, "issue_assigned", "pull_request_opened", include_non_writers=True)
    issues.assign_to_copilot(github, repo.name, number, instructions="Go", remember=watcher.notes.append)
    repo.copilot_answers(number)
    repo.assign(by_hand, COPILOT)

    assert watcher.numbers() == [by_hand]


@pytest.mark.parametrize(("widened", "numbers", "lookups"), [(False, [1, 3], 2), (True, [1, 2, 3], 0)])
def test_only_writers_count_unless_the_user_widens_that(hub, repo, github, widened, numbers, lookups):
    watcher = Watcher(github, repo, "issue_opened", include_non_writers=widened)
    for login in ("ada", "stranger", "ada"):
        repo.open_issue(by=login)

    assert watcher.numbers() == numbers
    assert len(hub.asked("/permission")) == lookups


@pytest.mark.parametrize("status", [403, 404])
def test_an_event_starts_no_run_if_the_write_access_lookup_is_refused(hub, repo, github, status):
    watcher = Watcher(github, repo, "issue_opened")
    repo.open_issue(by="ada")
    hub.fail(status, "/permission")

    assert [watcher.poll(), watcher.poll()] == [[], []]


def test_an_outage_or_a_rate_limit_during_the_lookup_loses_no_event(hub, repo, github):
    watcher = Watcher(github, repo, "issue_opened")
    number = repo.open_issue(by="ada")
    hub.fail(502, "/permission")
    hub.rate_limit("/permission")
    hub.lose_reply("/permission")
    for _ in range(3):
        with pytest.raises(Unavailable):
            watcher.poll()
        hub.wait(minutes=2)

    assert watcher.numbers() == [number]


def test_a_public_repository_needs_a_token_only_to_check_write_access(hub):
    repo = hub.repo(private=False)
    with hub.client(None) as anonymous:
        anyone = Watcher(anonymous, repo, "issue_opened", include_non_writers=True)
        writers = Watcher(anonymous, repo, "issue_opened")
        number = repo.open_issue(by="ada")

        assert anyone.numbers() == [number]
        with pytest.raises(SignedOut, match="who has write access"):
            writers.poll()


def test_a_position_stays_bounded_and_never_reports_a_handled_item_as_new(hub):
    items = {str(n): hub.now + timedelta(seconds=n // 10) for n in range(3 * MAX_SEEN)}

    position = Position(seen=items)
    position.forget_oldest()

    assert len(position.seen) <= MAX_SEEN
    assert not any(position.is_new(item, at) for item, at in items.items())
    assert position.is_new("next", max(items.values()))
