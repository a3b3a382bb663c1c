"""Proves that the fake's schema checks can fail."""

import pytest

from tests.support.github import FakeGitHub, schemas

REPO = "/repos/{owner}/{repo}"
AUTOMATIONS = "/agents/repos/{owner}/{repo}/automations"
NAMED = {"name": "Digest", "prompt": "Go"}


@pytest.mark.parametrize(
    ("method", "template", "query", "body"),
    [
        ("GET", REPO + "/pulls", {"since": "2026-01-01T00:00:00Z"}, None),
        ("GET", REPO + "/issues", {"sort": "created_at"}, None),
        ("POST", REPO + "/pulls", {}, {"head": "fix"}),
        ("POST", REPO + "/pulls", {}, {"head": "fix", "base": "main", "is_draft": True}),
        ("POST", AUTOMATIONS, {}, NAMED | {"disabled": True}),
        ("POST", AUTOMATIONS, {}, NAMED | {"triggers": {"interval": {"types": ["daily"]}}}),
        ("POST", AUTOMATIONS, {}, NAMED | {"triggers": {"issue_comment": {"query": "bug"}}}),
    ],
)
def test_a_request_outside_the_schemas_is_caught(method, template, query, body):
    schemas.require_schemas()

    with pytest.raises(schemas.Mismatch):
        schemas.check_request(method, template, query, body)


@pytest.mark.parametrize("mistake", [{"titel": "Misspelt"}, {"title": 1}])
def test_a_reply_outside_the_schemas_fails_the_test_that_caused_it(mistake):
    with pytest.raises(AssertionError, match="Mismatch"), FakeGitHub() as hub, hub.client() as github:
        repo = hub.repo()
        repo.edit(repo.open_issue(), **mistake)
        github.get(dict, f"/repos/{repo.name}/issues/1")
