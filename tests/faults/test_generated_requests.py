"""Schemathesis writes requests from the OpenAPI description, both valid and not."""

from collections import Counter

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
EXAMPLES, EXAMPLES_WITH_A_BODY, EXAMPLES_OF_AN_AUTOMATION = 4, 12, 50
SAVES = ("POST /api/v1/automations", "PATCH /api/v1/automations/{automation_id}")


def with_real_values(case, repo, ids):
    """Name no folder but the test's own, and mostly things that exist, so that requests reach a use case."""
    if isinstance(case.body, dict):
        if isinstance(case.body.get("workspace"), str):
            case.body["workspace"] = str(repo)
        if isinstance(case.body.get("workspaces"), list):
            case.body["workspaces"] = [str(repo)] * len(case.body["workspaces"])
        if case.path.endswith("/files/apply") and isinstance(case.body.get("path"), str):
            case.body["path"] = str(repo)
        if case.path.endswith("/settings/model") and "test" in case.body:
            # The agent is another process, which would call whatever server these two name.
            case.body |= {"model": "of-no-provider", "model_url": ""}
        if case.path.endswith(("/automations", "{automation_id}")) and len(case.body) % 4:
            # So many fields are hardly ever valid together, so only one or two are kept.
            kept = list(case.body.items())[: len(case.body) % 3]
            case.body = dict(kept) | {"agent": "script", "prompt": "true"}
    for name, value in case.path_parameters.items():
        if name in ids and isinstance(value, int) and value % 4 != 3:
            case.path_parameters[name] = ids[name]
    return case


def exercise(operation, api, repo):
    """Return how often each status was the answer."""
    # An earlier request may have paused everything.
    api.patch("/settings", json={"paused": False})
    automation, answers = api.create(), Counter()
    ids = {"automation_id": automation["id"], "run_id": api.start(automation)["id"]}

    examples = EXAMPLES_WITH_A_BODY if operation.body else EXAMPLES

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=EXAMPLES_OF_AN_AUTOMATION if operation.label in SAVES else examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.one_of(map(operation.as_strategy, schemathesis.GenerationMode)))
    def ask(case):
        token = {"Authorization": api.headers["Authorization"]}
        response = with_real_values(case, repo, ids).call_and_validate(api.url, headers=token, checks=CHECKS)
        answers[response.status_code] += 1

    ask()
    return answers


@pytest.mark.timeout(600)
def test_generated_requests_get_only_the_answers_that_the_api_describes(isolated_api, repo):
    schema = schemathesis.openapi.from_dict(isolated_api.get(f"{isolated_api.url}/openapi.json").json())

    answers = {
        each.ok().label: exercise(each.ok(), isolated_api, repo) for each in schema.get_all_operations()
    }

    assert {201, 422} <= set(answers["POST /api/v1/automations"])
    assert {200, 422} <= set(answers["PATCH /api/v1/automations/{automation_id}"])
