import pytest

from app.core.github.cloud import progress_of


@pytest.mark.parametrize(
    ("state", "status", "reason"),
    [
        ("queued", "pending", None),
        ("in_progress", "running", None),
        ("idle", "completed", None),
        ("completed", "completed", None),
        ("failed", "failed", "agent_error"),
        ("timed_out", "failed", "timed_out"),
        ("cancelled", "cancelled", "stopped"),
    ],
)
def test_a_task_state_becomes_a_status(state, status, reason):
    assert progress_of(state)[:2] == (status, reason)


@pytest.mark.parametrize(("state", "message"), [("waiting_for_user", "Needs input"), ("paused", "'paused'")])
def test_a_task_that_waits_or_is_in_a_new_state_is_still_running_and_says_why(state, message):
    assert progress_of(state).status == "running"
    assert message in progress_of(state).message
