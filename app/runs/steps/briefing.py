"""What a run is told besides its prompt: when it was due, what started it, and what is new."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from app.core.definition import GitHubWrites
from app.core.github.event import RepositoryEvent
from app.core.github.labels import how_to_pick
from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.core.runs.events import Event, RunInput
from app.core.runs.offline import says_remote_is_away
from app.core.runs.statuses import Outage, Reason
from app.core.runs.warnings import WarningKind
from app.core.text.formatting import counted
from app.core.triggers import Schedule
from app.runs.execution.live import LiveRun
from app.runs.steps import failing_commit, findings
from app.store import events
from app.system.data_folder import write_private
from app.workspaces.base import Base, fetch_base, fetch_upstream_tip
from app.workspaces.folders import require_folder
from app.workspaces.history import NO_COMMITS, Commits, commits_since
from app.workspaces.repository import Repository, find_repository

DAY = timedelta(days=1)
EVENT_FILE = "event.json"
INPUT_FILE = "input.txt"
STRICT = (
    "- You are in a sandbox: the user's home folder is hidden, and only allowed hosts "
    "can be reached. If that stops you, say what was blocked."
)
LASTING_BRANCH = (
    "- Your files hold the work of this automation's earlier runs, so go on from there. "
    "Dawnrun commits your change to its branch; do not switch branches or push."
)
READS_GITHUB = (
    "- Read this repository's issues, pull requests and CI results with `read_github`, not with `gh`."
)


@dataclass(frozen=True)
class Briefing:
    zone: ZoneInfo
    now: datetime
    due_at: datetime | None
    last_success_at: datetime | None
    commits: Commits | None
    notes: str
    # The finding to fix and those that are known, in words.
    findings: str
    event: Event | None
    writes: GitHubWrites
    # What the run is told of its sandbox and tools.
    limits: tuple[str, ...]

    @property
    def repository_event(self) -> RepositoryEvent | None:
        return self.event if isinstance(self.event, RepositoryEvent) else None

    def variables(self) -> dict[str, str]:
        return {
            "DAWNRUN_DUE_AT": self._time(self.due_at or self.now),
            "DAWNRUN_LAST_SUCCESS_AT": self._time(self.last_success_at) if self.last_success_at else "",
            "DAWNRUN_COMMIT_RANGE": self.commits.range if self.commits else "",
        }

    def in_words(self, first_check: str = "") -> str:
        last = self._time(self.last_success_at) if self.last_success_at else "none; this is the first"
        lines = [
            "From Dawnrun, the scheduler that started this run. Nobody may be there to answer questions.",
            f"- Now: {self._time(self.now)}",
            f"- Due: {self._time(self.due_at) if self.due_at else 'not by the clock'}",
            f"- Last successful run: {last}",
            *self._commit_lines(),
            f"- If nothing needs the user's attention, call `nothing_to_report` ({RUN_TOOLS_SERVER}).",
            "- If your task is to look for problems, call `report_finding` for each one that you leave.",
            "- To remember something for the next run, call `save_notes`. It replaces your notes.",
            "- Make those calls first: your last message is what the user reads.",
            *self._write_lines(),
            *self.limits,
        ]
        if self.notes:
            lines += ["", "Your notes from earlier runs:", self.notes]
        if self.findings:
            lines += ["", self.findings]
        if self.event:
            lines += ["", self.event.as_untrusted_block()]
        if first_check:
            lines += ["", first_check]
        return "\n".join(lines)

    def _write_lines(self) -> list[str]:
        lines = []
        if self.writes.pull_request:
            lines.append("- Dawnrun opens a draft pull request from your change, described by your answer.")
        if self.event and self.writes.comment:
            lines.append("- Dawnrun posts your answer as a comment on the event's issue or pull request.")
        if self.event and self.writes.labels:
            lines.append(
                f"- The event's issue or pull request can be labelled. {how_to_pick(self.writes.labels)}"
            )
        return lines

    def _commit_lines(self) -> list[str]:
        if not (commits := self.commits):
            return []
        if not commits.tip:
            return [f"- Commits: none. {commits.note}"]
        which = "since then" if self.last_success_at else "that are recent"
        line = f"- Commits {which}: {counted(commits.count, 'commit')}, exactly `git log {commits.range}`."
        return [f"{line} {commits.note or ''}".strip()]

    def _time(self, moment: datetime) -> str:
        return moment.astimezone(self.zone).isoformat(timespec="seconds")


def brief(run: LiveRun) -> Briefing:
    clock, automation = run.ctx.clock, run.automation
    last_success_at, notes = (automation.last_success_at, automation.notes) if automation else (None, "")
    commits = (
        _new_commits(run, run.definition.workspace, last_success_at) if run.definition.workspace else None
    )
    event, writes = _event(run), run.definition.github_writes
    briefing = Briefing(
        clock.zone(),
        clock.now(),
        run.row.due_at,
        last_success_at,
        commits,
        notes,
        findings.in_words(run),
        event,
        writes,
        tuple(
            line
            for line, applies in (
                (LASTING_BRANCH, run.definition.has_lasting_branch),
                (STRICT, run.definition.is_sandboxed),
                (READS_GITHUB, run.definition.reads_github),
            )
            if applies
        ),
    )
    run.environment |= briefing.variables()
    return briefing


def _event(run: LiveRun) -> Event | None:
    """Scripts and commands get it as a file, so that its text never reaches a shell line."""
    with run.ctx.db.read() as tx:
        event = events.event_of(tx, run.id)
    if isinstance(event, RunInput):
        file = run.folder.scratch / INPUT_FILE
        write_private(file, event.text)
        run.environment["DAWNRUN_INPUT_FILE"] = str(file)
    elif event:
        file = run.folder.scratch / EVENT_FILE
        write_private(file, event.model_dump_json(indent=2))
        run.environment["DAWNRUN_EVENT_FILE"] = str(file)
    return event


def _new_commits(run: LiveRun, workspace: str, last_success_at: datetime | None) -> Commits:
    folder, definition = require_folder(workspace), run.definition
    mark = run.automation.last_commit if run.automation else None
    needs_commits = definition.in_worktree or definition.only_if_new_commits
    run.repository = repository = Repository.at(folder) if needs_commits else find_repository(folder)
    if repository is None:
        fix = "Restore it, or choose another folder."
        gone = f"{folder} is no longer a git repository, so its commits were not seen. {fix}"
        run.warn(WarningKind.COULD_NOT_LOOK, gone if mark else None)
        return Commits(None, NO_COMMITS, 0, f"{folder} is not a git repository.")
    base = _find_tip(run, repository)
    since = last_success_at or (run.row.due_at or run.ctx.clock.now()) - _period(run)
    commits = commits_since(repository.git, tip_ref=base.commit, mark=mark, since=since)
    run.tip = commits.tip
    return (
        commits
        if definition.in_worktree
        else replace(commits, note=" ".join(filter(None, [commits.note, base.note])))
    )


def _find_tip(run: LiveRun, repository: Repository) -> Base:
    if run.continues:
        return Base(run.row.tip_commit or "HEAD")
    with run.unseated_if_slow():
        if run.definition.in_worktree:
            base = failing_commit.base_of(run, repository) or fetch_base(
                repository, run.definition.base_branch
            )
        else:
            base = fetch_upstream_tip(repository) if run.definition.follow_upstream else Base("HEAD")
    # A run that cannot wait for the remote goes ahead on what is here.
    outage = Outage(base.stale_because or "", Reason.WORKSPACE_ERROR)
    if says_remote_is_away(str(outage)) and run.wait_after(outage):
        raise outage
    if run.definition.in_worktree:
        run.remember(base_commit=base.commit)
        run.transcript.notice(base.note)
    run.warn(WarningKind.STALE_BASE, base.warning)
    return base


def _period(run: LiveRun) -> timedelta:
    """How far a first run looks back: a day, or a week for a weekly schedule, and so on."""
    trigger, clock = run.definition.trigger, run.ctx.clock
    if not isinstance(trigger, Schedule):
        return DAY
    times = islice(trigger.cron().upcoming(clock.now(), trigger.zone_on(clock.zone())), 3)
    return max(DAY, min(later - earlier for earlier, later in pairwise(times)))
