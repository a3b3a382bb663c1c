"""Gives any turn its policy, its variables and secrets, its repository and its base."""

from dataclasses import replace
from datetime import timedelta
from itertools import islice, pairwise
from pathlib import Path

from app.core.definition import InPlace, InWorktree
from app.core.github.cloud import CLOUD_AGENT
from app.core.github.event import FailedWorkflow
from app.core.problems import Invalid
from app.core.runs.events import RunInput
from app.core.runs.statuses import Cause, Outage, Reason, RunFailed, RunSkipped, TurnCause
from app.core.runs.steps import says_remote_is_away
from app.core.runs.warnings import WarningKind
from app.core.triggers import Schedule
from app.machine import remotes
from app.runs.execution import authorize, environment, filters
from app.runs.execution.live import LiveTurn
from app.runs.review import worktrees
from app.runs.steps import other_changes
from app.store import events, github, preferences
from app.system import secret_store
from app.system.data_folder import write_private
from app.system.policy_files import load_policy
from app.system.sandbox.availability import require_sandbox
from app.workspaces.base import Base, Fetched, Upstream, fetch, fetch_base, fetch_upstream_tip, upstream_of
from app.workspaces.folders import require_folder
from app.workspaces.history import NO_COMMITS, Commits, commits_since
from app.workspaces.repository import Repository, find_repository

DAY = timedelta(days=1)
EVENT_FILE = "event.json"
INPUT_FILE = "input.txt"


def prepare(turn: LiveTurn) -> Commits | None:
    """Returns the commits that are new to a first turn. A later one has the variables that the first had."""
    _admit(turn)
    definition, commits = turn.definition, None
    turn.environment |= environment.for_run(turn.run.id, definition) | definition.env | _secrets(turn)
    is_first = turn.row.cause is TurnCause.FIRST or turn.run.variables is None
    if isinstance(target := definition.target, InPlace | InWorktree):
        turn.repository = _repository(turn, target)
        if turn.repository:
            filters.serve(turn, turn.repository)
        commits = _new_commits(turn, target) if is_first and not turn.run.is_assistant else None
    if is_first:
        turn.run.variables = _times(turn) | {"DAWNRUN_COMMIT_RANGE": commits.range if commits else ""}
    turn.environment |= (turn.run.variables or {}) | _event_file(turn)
    return commits


def _admit(turn: LiveTurn) -> None:
    """Fails a turn whose agent, model or workspace today's policy does not allow."""
    definition = turn.definition
    try:
        turn.walls.policy = policy = load_policy(turn.ctx.settings.home)
    except Invalid as unreadable:
        raise RunFailed(Reason.POLICY, str(unreadable)) from None
    if definition.is_sandboxed and definition.agent != CLOUD_AGENT:
        require_sandbox()
    if turn.run.cause is Cause.TRIAL or not turn.row.cause.has_agent:
        return
    authorize.require(turn, f"agent {definition.agent}", policy.judge_agent(definition.agent or ""))
    if definition.model:
        authorize.require_model(turn, definition.model)
    if (workspace := definition.workspace) and policy.needs_intent(Path(workspace).resolve()):
        if not (intent := turn.read(preferences.read).intents.get(workspace)):
            raise RunFailed(
                Reason.POLICY,
                f"The policy holds back runs in {workspace} until you have written down what they are for. "
                "Write the intent in Settings.",
            )
        turn.transcript.activity("intent", intent)


def _secrets(turn: LiveTurn) -> dict[str, str]:
    folder = turn.ctx.folder
    stored = secret_store.read_all(folder)
    if missing := next((name for name in turn.definition.secrets if not stored.get(name)), None):
        raise RunFailed(
            Reason.SETUP_FAILED,
            f"The secret {missing} has no value on this host. Add it in Settings, "
            f"or on a worker write it to {folder.secrets / missing}.",
        )
    return {name: stored[name] for name in turn.definition.secrets}


def _times(turn: LiveTurn) -> dict[str, str]:
    clock, last = turn.ctx.clock, turn.automation.last_success_at if turn.automation else None
    times = {"DAWNRUN_DUE_AT": turn.run.due_at or clock.now(), "DAWNRUN_LAST_SUCCESS_AT": last}
    return {
        name: time.astimezone(clock.zone()).isoformat(timespec="seconds") if time else ""
        for name, time in times.items()
    }


def _event_file(turn: LiveTurn) -> dict[str, str]:
    """Scripts and commands get the event as a file, so that its text never reaches a shell line."""
    if not (event := turn.read(lambda tx: events.event_of(tx, turn.run.id))):
        return {}
    if isinstance(event, RunInput):
        write_private(file := turn.folder.scratch / INPUT_FILE, event.text)
        return {"DAWNRUN_INPUT_FILE": str(file)}
    write_private(file := turn.folder.scratch / EVENT_FILE, event.model_dump_json(indent=2))
    return {"DAWNRUN_EVENT_FILE": str(file)}


def _repository(turn: LiveTurn, target: InPlace | InWorktree) -> Repository | None:
    if isinstance(target, InWorktree) and not turn.is_fresh:
        return worktrees.repository_of(turn.ctx, turn.run)
    folder = require_folder(target.workspace)
    is_needed = isinstance(target, InWorktree) or turn.definition.only_if_new_commits
    return Repository.at(folder) if is_needed else find_repository(folder)


def _new_commits(turn: LiveTurn, target: InPlace | InWorktree) -> Commits:
    automation, repository = turn.automation, turn.repository
    mark, last_success_at = (
        (automation.last_commit, automation.last_success_at) if automation else (None, None)
    )
    if repository is None:
        fix = "Restore it, or choose another folder."
        gone = f"{target.workspace} is no longer a git repository, so its commits were not seen. {fix}"
        turn.warn(WarningKind.COULD_NOT_LOOK, gone if mark else None)
        return Commits(None, NO_COMMITS, 0, f"{target.workspace} is not a git repository.")
    base = _fetch(turn, repository, target) if turn.is_fresh else Base(turn.run.tip_commit or "HEAD")
    since = last_success_at or (turn.run.due_at or turn.ctx.clock.now()) - _period(turn)
    commits = commits_since(repository.git, tip_ref=base.commit, mark=mark, since=since)
    turn.run.tip_commit = commits.tip
    if isinstance(target, InWorktree):
        return commits
    return replace(commits, note=" ".join(filter(None, [commits.note, base.note])))


def _fetch(turn: LiveTurn, repository: Repository, target: InPlace | InWorktree) -> Base:
    with turn.control.calling_a_remote():
        if isinstance(target, InWorktree):
            workflow_base = _failing_commit(turn, repository, target)
            base = workflow_base or fetch_base(repository, target.base_branch)
        else:
            base = fetch_upstream_tip(repository) if target.follow_upstream else Base("HEAD")
    # A run that cannot wait for the remote goes ahead on what is here.
    outage = Outage(base.stale_because or "", Reason.WORKSPACE_ERROR)
    if says_remote_is_away(str(outage)) and turn.goes_on_after(outage):
        raise outage
    if isinstance(target, InWorktree):
        turn.run.base_commit = base.commit
        turn.transcript.notice(base.note)
        if turn.automation and not workflow_base:
            other_changes.compare_with(turn, repository, base)
    turn.warn(WarningKind.STALE_BASE, base.warning)
    return base


def _failing_commit(turn: LiveTurn, repository: Repository, target: InWorktree) -> Base | None:
    """Returns the commit on which a workflow failed, for a run that this started."""
    event = turn.read(lambda tx: github.event_of(tx, turn.run.id))
    if not (event and (workflow := event.workflow)) or target.has_lasting_branch:
        return None
    own = remotes.repository_for(turn.ctx, turn.definition, pushing=True)
    if own.lower() != event.repository.lower():
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The workflow failed in {event.repository}, and the workspace's remote is {own}. "
            "Choose a checkout of the repository that is watched.",
        )
    tip = _tip_with_commit(repository, workflow)
    # A pull request must be against the branch that failed.
    if not ((chosen := upstream_of(repository, target.base_branch)) and chosen.branch == workflow.branch):
        turn.definition = turn.definition.changed(base_branch=workflow.branch)
        turn.remember(config=turn.run.definition.changed(base_branch=workflow.branch).model_dump_json())
    other_changes.compare_with(turn, repository, tip)
    return Base(workflow.commit, f"The base is {workflow.commit[:10]} on {workflow.branch}, where CI failed.")


def _tip_with_commit(repository: Repository, workflow: FailedWorkflow) -> Base:
    """Fetches the workflow's branch. Ends the run unless that has the commit, which might be a fork's."""
    git, branch = repository.git, workflow.branch
    remote = repository.remote_for(branch)
    fetched = (
        fetch(repository, Upstream(remote, branch)) if remote else Fetched(git.commit(f"refs/heads/{branch}"))
    )
    if fetched.commit and git.is_ancestor(workflow.commit, fetched.commit):
        return Base(fetched.commit, stale_because=fetched.failure)
    if fetched.failure:
        message = f"The failing commit is not here. {fetched.failure} Check the network and git's sign-in."
        if says_remote_is_away(fetched.failure):
            raise Outage(message, Reason.WORKSPACE_ERROR)
        raise RunFailed(Reason.WORKSPACE_ERROR, message)
    raise RunSkipped(
        Reason.NOTHING_NEW,
        f"The commit {workflow.commit[:10]} is no longer on {branch}, which was rewritten or deleted.",
    )


def _period(turn: LiveTurn) -> timedelta:
    """Returns how far a first run looks back: a day, or a week for a weekly schedule, and so on."""
    trigger, clock = turn.definition.trigger, turn.ctx.clock
    if not isinstance(trigger, Schedule):
        return DAY
    times = islice(trigger.cron().upcoming(clock.now(), trigger.zone_on(clock.zone())), 3)
    return max(DAY, min(later - earlier for earlier, later in pairwise(times)))
