"""Levels, approvals, the policy and the sandbox, through whole runs."""

import pytest

from app.automations import preferences, targets
from app.core.problems import Conflict
from app.runs import approvals
from app.system.sandbox.availability import sandbox_status
from tests.support.fake_agent import script
from tests.support.model.server import ModelServer
from tests.support.needs import need
from tests.support.servers import TOKEN
from tests.support.waiting import eventually

HOURLY = {"enabled": True, "trigger": {"kind": "hourly"}}
DONE = {"say": "Done."}


@pytest.fixture
def agent_in(dawnrun, repo):
    return lambda *steps, **fields: dawnrun.create(
        script(*steps), agent="fake", workspace=str(repo), **fields
    )


@pytest.fixture
def walled():
    need(sandbox_status().enforced, "a sandbox")


def write_policy(dawnrun, text):
    (dawnrun.ctx.settings.home / "policy.toml").write_text(text)


def answer_next(dawnrun, choice):
    [approval] = eventually(dawnrun.waiting_approvals)
    return approvals.answer(dawnrun.ctx, approval.id, choice)


def decisions(dawnrun, run):
    return [
        (entry.subject, entry.decision, entry.decided_by) for entry in dawnrun.activity(run) if entry.decision
    ]


def test_a_refusal_followed_by_an_answer_completes_and_is_shown(dawnrun, agent_in, repo):
    run = dawnrun.run_now(
        agent_in({"run": "git log"}, {"run": "touch x", "title": "git status"}, DONE, sandbox="off")
    )

    assert (run.status, run.refusals[-1].subject) == ("completed", "touch x")
    assert decisions(dawnrun, run) == [("git log", "allowed", "level"), ("touch x", "refused", "level")]
    assert not (repo / "x").exists()


@pytest.mark.parametrize("step", [{"run": "touch made"}, {"write": "made", "text": "x"}])
def test_a_turn_that_a_refusal_cut_short_can_be_allowed_for_later_runs(dawnrun, agent_in, repo, step):
    level = "edit" if "run" in step else "read-only"
    automation = agent_in(step | {"refused": "end"}, DONE, permission=level, approval_wait_seconds=0)
    denied = dawnrun.run_now(automation)
    assert (denied.reason, "made" in denied.message) == ("permission_denied", True)

    approvals.allow_refused(dawnrun.ctx, denied.id)

    assert dawnrun.run_now(automation).status == "completed"
    assert (repo / "made").exists()


@pytest.mark.both_databases
def test_allow_once_allows_once(dawnrun, agent_in, repo):
    run = dawnrun.start(agent_in({"run": "echo 1 >> n"}, {"run": "echo 1 >> n"}, DONE, permission="ask"))

    first = answer_next(dawnrun, "allow")
    answer_next(dawnrun, "deny")

    assert dawnrun.finish(run).status == "completed"
    assert (repo / "n").read_text() == "1\n"
    assert [decision[1:] for decision in decisions(dawnrun, run)] == [
        ("allowed", "user"),
        ("refused", "user"),
    ]
    with pytest.raises(Conflict, match="no longer waiting"):
        approvals.answer(dawnrun.ctx, first.id, "deny")


def test_always_holds_for_the_rest_of_the_run_and_for_later_ones(dawnrun, agent_in):
    automation = agent_in({"run": "touch a"}, {"run": "touch a"}, DONE, permission="edit")
    run = dawnrun.start(automation)

    answer_next(dawnrun, "always")

    assert dawnrun.finish(run).refusals is None
    assert dawnrun.automation(automation).definition.allowed_commands == ("touch a",)
    assert decisions(dawnrun, dawnrun.run_now(automation)) == [("touch a", "allowed", "allow-list")] * 2


def test_an_unanswered_approval_is_refused_after_the_wait(dawnrun, agent_in, clock):
    run = dawnrun.start(agent_in({"run": "make deploy", "refused": "end"}, DONE, permission="ask"))
    eventually(dawnrun.waiting_approvals)
    clock.stay_awake(minutes=14)
    assert dawnrun.run(run).status == "running"

    clock.stay_awake(minutes=1)

    run = dawnrun.finish(run)
    assert run.reason == "permission_denied"
    assert "make deploy" in run.message and "Nobody answered within 15 min" in run.message
    assert dawnrun.waiting_approvals() == []


def test_an_approval_that_the_agent_leaves_open_does_not_hold_the_time_limit(
    dawnrun, agent_in, clock, signals
):
    request = {"leave_open": {"kind": "execute", "rawInput": {"command": "make deploy"}}}
    check = {"check_command": f"touch {signals}/checking; sleep 600", "allowed_paths": [str(signals)]}
    steps = request, {"wait_for": str(signals / "asked")}, {"write": "a", "text": "a", "ask": False}, DONE
    run = dawnrun.start(agent_in(*steps, permission="ask", timeout_seconds=60, **check))
    eventually(dawnrun.waiting_approvals)

    (signals / "asked").touch()

    eventually((signals / "checking").exists)
    assert (dawnrun.waiting_approvals(), dawnrun.run(run).waiting_for) == ([], None)
    clock.stay_awake(minutes=2)
    assert dawnrun.finish(run).reason == "timed_out"
    assert ("make deploy", "refused", "timeout") in decisions(dawnrun, run)


def test_stopping_withdraws_a_waiting_approval(dawnrun, agent_in):
    run = dawnrun.start(agent_in({"run": "make deploy"}, DONE, permission="ask"))
    eventually(dawnrun.waiting_approvals)

    targets.stop(dawnrun.ctx, run.id)

    assert (dawnrun.finish(run).status, dawnrun.run(run).unread_since) == ("cancelled", None)
    assert dawnrun.waiting_approvals() == []


@pytest.mark.usefixtures("walled")
class TestTheWall:
    @pytest.mark.parametrize(("level", "written"), [("read-only", False), ("edit", True), ("full", True)])
    def test_a_script_writes_the_workspace_only_where_its_level_allows(self, dawnrun, repo, level, written):
        run = dawnrun.run_now(dawnrun.create("touch made", workspace=str(repo), permission=level))

        assert ((repo / "made").exists(), run.sandbox) == (written, "off" if level == "full" else "strict")

    def test_it_stops_an_agent_that_never_asks(self, dawnrun, agent_in, repo):
        dawnrun.run_now(agent_in({"run": "touch made", "ask": False}, DONE))

        assert not (repo / "made").exists()

    def test_edit_cannot_plant_a_git_hook(self, dawnrun, repo):
        plant = "mkdir -p .git/hooks; touch .git/hooks/pre-commit || mv .git old"

        assert (
            dawnrun.run_now(dawnrun.create(plant, workspace=str(repo), permission="edit")).status == "failed"
        )
        assert not (repo / ".git/hooks/pre-commit").exists()

    @pytest.mark.parametrize("field", ["prompt", "gate_command", "setup_command", "check_command"])
    def test_no_command_sees_the_data_folder_or_dawnruns_secrets(self, dawnrun, repo, monkeypatch, field):
        monkeypatch.setenv("DAWNRUN_MODEL_KEY", "a-model-key")
        home = dawnrun.ctx.settings.home
        look = f'test ! -e {home}/identity && test -z "$DAWNRUN_MODEL_KEY" || exit 7'
        assert (home / "identity").exists()

        run = dawnrun.run_next_slot(
            dawnrun.create(**{field: look}, workspace=str(repo), permission="edit", **HOURLY)
        )

        assert run.status == "completed", run.message

    def test_a_setup_command_cannot_have_the_notes_written_through_a_link(self, dawnrun):
        home = dawnrun.ctx.settings.home
        before = (home / "identity").read_text()

        run = dawnrun.run_now(
            dawnrun.create(setup_command=f"ln -s {home}/identity {home}/runs/1/scratch/notes.md")
        )

        assert (run.status, (home / "identity").read_text()) == ("completed", before)

    @pytest.mark.parametrize("field", ["prompt", "gate_command", "setup_command", "check_command"])
    def test_edit_cannot_leave_a_new_repository_for_git_to_trust(self, dawnrun, repo, field):
        (folder := repo / "site").mkdir()
        automation = dawnrun.create(
            **{field: "git init -q"}, workspace=str(folder), permission="edit", **HOURLY
        )

        assert "It was moved" in dawnrun.text(dawnrun.run_next_slot(automation), "notice")
        assert not (folder / ".git").exists()

    def test_notes_cannot_be_made_a_link_to_a_hidden_file(self, dawnrun):
        hidden = dawnrun.ctx.settings.home / "identity"
        automation = dawnrun.create(f'ln -sf {hidden} "$DAWNRUN_NOTES_FILE"')

        assert dawnrun.run_now(automation).status == "completed"
        assert dawnrun.automation(automation).notes == ""


class TestPolicy:
    @pytest.mark.parametrize(
        "policy",
        [
            '[agents]\ndeny = ["fake"]',
            '[models]\nallow = ["large"]',
            '[agents]\napprove = ["fake"]',
            "[agents",
        ],
    )
    def test_each_run_is_checked_against_todays_policy(self, dawnrun, agent_in, policy):
        automation = agent_in(DONE, **HOURLY)
        assert dawnrun.run_next_slot(automation).status == "completed"

        write_policy(dawnrun, policy)

        run = dawnrun.run_next_slot(automation)
        assert (run.reason, dawnrun.blocks(run, "message")) == ("policy", [])

    def test_the_built_in_agents_default_model_is_judged_by_its_name(self, dawnrun):
        with ModelServer() as model:
            dawnrun.ctx.settings.model, dawnrun.ctx.settings.model_url = "m1", f"{model.url}/v1"
            write_policy(dawnrun, '[models]\ndeny = ["m1"]')

            run = dawnrun.run_now(dawnrun.create("Look around.", agent="builtin"))

        assert (run.reason, "model m1" in run.message, model.requests) == ("policy", True, [])

    def test_a_model_that_the_agent_no_longer_offers_fails_the_run(self, dawnrun, agent_in):
        run = dawnrun.run_now(agent_in(DONE, model="retired"))

        assert (run.status, "retired" in run.message) == ("failed", True)

    def test_needs_approval_means_no_with_nobody_present_even_under_full(self, dawnrun, agent_in, repo):
        write_policy(dawnrun, '[commands]\napprove = ["touch *"]')
        automation = agent_in({"run": "touch made"}, DONE, permission="full", **HOURLY)

        assert decisions(dawnrun, dawnrun.run_next_slot(automation)) == [("touch made", "refused", "policy")]

        attended = dawnrun.start(automation)
        assert answer_next(dawnrun, "allow").grant is None
        dawnrun.finish(attended)
        assert (repo / "made").exists()

    @pytest.mark.parametrize("field", ["prompt", "gate_command", "setup_command", "check_command"])
    def test_it_holds_for_scripts_and_for_an_automations_own_commands(self, dawnrun, tmp_path, field):
        write_policy(dawnrun, '[commands]\ndeny = ["touch *"]')

        run = dawnrun.run_next_slot(
            dawnrun.create(**{field: f"touch {tmp_path}/made"}, permission="full", **HOURLY)
        )

        assert (run.reason, (tmp_path / "made").exists()) == ("policy", False)

    def test_it_can_hold_a_repository_back_until_an_intent_is_written(self, dawnrun, agent_in, repo):
        write_policy(dawnrun, f'[intent]\nrepositories = ["{repo}"]')
        automation = agent_in(DONE)
        assert dawnrun.run_now(automation).reason == "policy"
        assert preferences.policy_state(dawnrun.ctx).needing_intent == (str(repo),)

        preferences.write_intent(dawnrun.ctx, str(repo), "Summaries only.")

        assert dawnrun.run_now(automation).status == "completed"


def test_secrets_are_masked_before_anything_is_stored(dawnrun, repo, monkeypatch):
    secret = "s3cr3t-value-0123"
    monkeypatch.setenv("SERVICE_API_KEY", secret)
    (repo / "token.txt").write_text(TOKEN)
    printing = 'printf s3cr3t-; sleep 0.1; echo value-0123; cat token.txt; env > "$DAWNRUN_NOTES_FILE"'
    check = 'echo "$SERVICE_API_KEY"; exit 1'

    run = dawnrun.run_now(dawnrun.create(printing, workspace=str(repo), check_command=check))

    assert run.output == "[secret]\n[secret]"
    stored = b"".join(file.read_bytes() for file in dawnrun.ctx.settings.home.glob("dawnrun.db*"))
    assert secret.encode() not in stored and TOKEN.encode() not in stored
