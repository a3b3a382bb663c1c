import pytest

from app.store.tables import Finding
from tests.support.fake_agent import script
from tests.support.findings import found, reporting, tool


@pytest.mark.parametrize(
    ("agent", "prompt", "permission"),
    [
        ("script", reporting(found("a")), "auto"),
        ("fake", script(tool("report_finding", **found("a"))), "read-only"),
    ],
    ids=["script", "agent"],
)
def test_a_finding_gets_out_of_the_strict_sandbox(dawnrun, agent, prompt, permission):
    run = dawnrun.run_now(dawnrun.create(prompt, agent=agent, permission=permission, sandbox="strict"))

    assert (run.status, run.sandbox, run.warnings) == ("completed", "strict", None)
    assert [finding.key for finding in dawnrun.all(Finding)] == ["a"]
