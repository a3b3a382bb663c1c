import math
import socket
from datetime import timedelta

import pytest

from app.core.problems import Conflict, Invalid, NotFound, Problem, Unavailable
from app.github import issues, reading, repositories
from app.github.client import GitHub, connect
from app.github.errors import RateLimited, Refused, SignedOut, Unconfirmed
from app.system.settings import Settings
from tests.support.github import FakeGitHub


@pytest.fixture
def gh(tmp_path, monkeypatch):
    """A PATH that holds nothing but the `gh` that the test writes."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DAWNRUN_GITHUB_TOKEN", raising=False)

    def install(script):
        (tmp_path / "gh").write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/asked"\n{script}\n')
        (tmp_path / "gh").chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://api.github.com", "github.com"),
        ("https://api.acme.ghe.com/", "acme.ghe.com"),
        ("https://api.acme.example:8443/api/v3", "api.acme.example:8443"),
    ],
)
def test_gh_is_asked_for_the_configured_hosts_token(gh, tmp_path, url, host):
    gh("echo from-gh")

    with connect(Settings(home=tmp_path, github_url=url)) as github:
        assert github.signed_in

    assert (tmp_path / "asked").read_text() == f"auth token --hostname {host}\n"


def test_the_token_from_gh_signs_in(gh, hub, tmp_path):
    gh(f"echo {hub.token}")

    with connect(Settings(home=tmp_path, github_url=hub.url)) as github:
        assert [ok for ok, _ in repositories.check_connection(github)] == [True, True]


def test_gh_is_not_asked_when_the_settings_have_a_token(gh, hub, tmp_path):
    gh("echo from-gh")

    with connect(hub.settings(tmp_path)) as github:
        assert "as octo" in next(repositories.check_connection(github))[1]

    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize("script", [None, "echo not logged in; exit 1"])
def test_without_a_working_gh_there_is_no_token(gh, hub, tmp_path, script):
    if script:
        gh(script)

    with connect(Settings(home=tmp_path, github_url=hub.url)) as github:
        [(ok, message)] = repositories.check_connection(github)

    assert not ok
    assert "gh auth login" in message


def test_a_malformed_token_is_refused_without_being_shown(hub, tmp_path):
    with pytest.raises(SignedOut) as refusal:
        connect(Settings(home=tmp_path, github_url=hub.url, github_token="secret\nmore"))

    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("url", ["http://github.example", "github.example", "https://", "https://a:b"])
def test_an_address_that_is_not_https_or_loopback_is_refused(url):
    with pytest.raises(Invalid, match="https"):
        GitHub(url, "token")


def test_neither_a_link_nor_a_redirect_takes_the_token_elsewhere(hub, repo, github):
    with FakeGitHub() as other:
        hub.repo("acme/second")
        hub.page_size, hub.link_url = 1, other.url
        with pytest.raises(Problem, match="no other address"):
            repositories.list_repositories(github)

        hub.fail(301, headers={"location": f"{other.url}/user"})
        with pytest.raises(Problem, match="no other address"):
            repositories.get_repository(github, repo.name)

        assert other.requests == []


def test_plain_http_ignores_a_proxy_in_the_environment(hub, repo, monkeypatch):
    with FakeGitHub() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        with hub.client() as github:
            repositories.get_repository(github, repo.name)

        assert proxy.requests == []


def test_enterprise_server_is_sent_an_api_version_that_older_releases_know(hub, repo):
    with GitHub(f"{hub.url}/api/v3", hub.token) as github:
        assert repositories.get_repository(github, repo.name).full_name == repo.name

    assert hub.requests[0].headers["x-github-api-version"] == "2022-11-28"


def test_a_renamed_repository_is_followed(hub, repo, github):
    hub.fail(301, "/acme/old", headers={"location": repo.api_url})

    assert repositories.get_repository(github, "acme/old").full_name == repo.name


def test_a_redirect_that_would_turn_a_write_into_a_read_is_not_a_success(hub, repo, github):
    number = repo.open_issue()
    hub.fail(301, "POST", headers={"location": f"{repo.api_url}/issues/{number}/comments"})

    with pytest.raises(Unavailable, match="301"):
        issues.comment(github, repo.name, number, "Hello", key="run")


def test_a_redirect_loop_ends(hub, repo, github):
    hub.fail(301, times=math.inf, headers={"location": repo.api_url})

    with pytest.raises(Unavailable):
        repositories.get_repository(github, repo.name)


@pytest.mark.parametrize(
    ("status", "kind", "fix"),
    [
        (401, SignedOut, "gh auth login"),
        (403, Refused, "policy"),
        (404, NotFound, "Check its name"),
        (409, Conflict, "Refresh"),
        (422, Invalid, "Correct"),
        (503, Unavailable, "Try again"),
    ],
)
def test_a_refusal_names_githubs_cause_and_a_fix(hub, repo, github, status, kind, fix):
    hub.fail(status, message="The cause")

    with pytest.raises(kind, match=f"The cause.*{fix}"):
        issues.get_issue(github, repo.name, 1)


@pytest.mark.parametrize("errors", ["The detail", ["The detail"], [{"message": "The detail"}]])
def test_a_refusal_keeps_its_detail_in_any_shape(hub, repo, github, errors):
    hub.fail(422, message="The cause", errors=errors)

    with pytest.raises(Invalid, match=r"\(The cause; The detail\)"):
        issues.get_issue(github, repo.name, 1)


def test_a_rate_limit_says_how_long_to_wait_by_githubs_clock(hub, repo, github):
    hub.wait(days=3)
    hub.rate_limit(seconds=600)
    hub.fail(429, headers={"retry-after": 7})
    hub.fail(200)
    hub.fail(403, times=3, message="You have exceeded a secondary rate limit")
    problems = []

    for _ in range(6):
        with pytest.raises(Unavailable) as caught:
            repositories.get_repository(github, repo.name)
        problems.append(caught.value)
        hub.wait(seconds=caught.value.wait_seconds)

    assert [each.wait_seconds for each in problems if isinstance(each, RateLimited)] == [600, 7, 60, 120, 240]
    assert "10 minutes" in str(problems[0])
    assert "can't read" in str(problems[2])


def test_a_rate_limit_silences_every_client_with_that_token_and_no_other(hub, github):
    repo = hub.repo(private=False)
    hub.rate_limit(seconds=600)
    with pytest.raises(RateLimited):
        repositories.get_repository(github, repo.name)
    hub.wait(seconds=590)

    with hub.client() as second, pytest.raises(RateLimited, match="10 seconds"):
        issues.comment(second, "acme/other", 1, "Hello", key="run")
    assert len(hub.requests) == 1
    with hub.client(None) as anonymous:
        assert repositories.get_repository(anonymous, repo.name)
    hub.wait(seconds=10)
    assert repositories.get_repository(github, repo.name)


def test_writes_with_one_token_are_a_second_apart(hub, repo):
    number, hub.tick = repo.open_issue(), timedelta()

    for text in ("One", "Two"):
        with hub.client() as github:
            issues.comment(github, repo.name, number, text, key="run")

    assert hub.pauses == [0, 1]


@pytest.mark.parametrize(
    ("words", "sent"), [("crash", "crash is:issue"), ("is:pr crash",) * 2, ("crash type:issue",) * 2]
)
def test_a_search_says_whether_it_wants_issues_or_pull_requests(hub, repo, github, words, sent):
    hub.fail(503)

    with pytest.raises(Unavailable):
        reading.read(github, repo.name, f"search/issues?q={words}")

    assert hub.requests[0].query["q"] == f"repo:{repo.name} {sent}"


def test_a_write_that_could_not_connect_fails_as_unavailable_and_not_as_unconfirmed():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        github = GitHub(f"http://127.0.0.1:{closed.getsockname()[1]}", "token")
        with github, pytest.raises(Unavailable, match="didn't answer"):
            github.write(dict, "POST", "/anything", {}, find_result=pytest.fail)


def test_a_write_that_succeeds_but_times_out_is_found_and_not_sent_again(hub, repo, github):
    number = repo.open_issue()
    issues.comment(github, repo.name, number, "Loads the schemas", key="earlier")
    hub.lose_reply("POST", how="hang")

    with hub.client(timeout=1.5) as impatient:
        comment = issues.comment(impatient, repo.name, number, "Hello", key="run")

    assert [each["id"] for each in repo.comments][1:] == [comment.id]


def test_a_write_that_cannot_be_found_afterwards_is_reported_and_not_sent_again(hub, repo, github):
    hub.fail(502, "POST")

    with pytest.raises(Unconfirmed, match="look on GitHub"):
        issues.comment(github, repo.name, repo.open_issue(), "Hello", key="run")

    assert len(hub.asked("POST")) == 1


def test_an_outage_while_reading_back_is_not_mistaken_for_a_failed_write(hub, repo, github):
    number = repo.open_issue()
    hub.lose_reply("POST")
    hub.rewrite = lambda request, body: hub.fail(503, times=math.inf) or body if request.body else body

    with pytest.raises(Unconfirmed):
        issues.comment(github, repo.name, number, "Hello", key="run")
