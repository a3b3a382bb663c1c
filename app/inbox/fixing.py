"""Fix This: a checked run in a worktree, from a finding.

The run belongs to an automation of its own, one for each workspace. So the automation that found the
problem gains no permission and keeps its mark, and the user can choose how fixes are made.
"""

import threading
from pathlib import PurePath

from sqlmodel import Session, col, select

from app.automations import drafts, editing, templates
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import COMMAND_FIELDS, UPDATER_AGENT, Definition
from app.core.limits import NAME_CHARACTERS
from app.core.problems import Conflict, Invalid
from app.core.runs.findings import Mention
from app.core.runs.statuses import Cause
from app.core.text.formatting import shorten
from app.hosts import inventory
from app.runs import budgets, queue
from app.store import automations, changes, findings, runs
from app.store.tables import Automation, Finding, FindingMention, Fixer

# Choosing Fix This twice in quick succession must not make two automations.
_making_a_fixer = threading.Lock()


def start(ctx: Context, finding_id: int) -> queue.Started:
    """Starts a run that fixes the finding, or returns the one that is under way or whose change is open."""
    with ctx.db.read() as tx:
        source = automations.get(tx, findings.get(tx, finding_id).automation_id)
        queue.require_not_paused(tx)
    queue.require_reviewed(source)
    fixer_id, now = _fixer_for(ctx, source).id, ctx.clock.now()
    with ctx.db.write() as tx:
        finding, fixer = findings.get(tx, finding_id), automations.get(tx, fixer_id)
        earlier = findings.latest_fix(tx, finding_id)
        if earlier and ((run := runs.get(tx, earlier)).is_busy or changes.is_open(tx, earlier)):
            return queue.Started(run, is_new=False)
        queue.require_reviewed(fixer)
        if not _is_complete(fixer):
            raise Conflict(
                f"A fix is made in a worktree and checked. Give {fixer.name!r} New Worktree and the command "
                "that runs the project's tests, then choose Fix This again.",
                page=f"/findings/{finding_id}?needs_check=true",
            )
        if reached := budgets.used_up(ctx, tx, fixer.id):
            raise Conflict(reached)
        # The name goes on to the branch, the commit and the pull request.
        config = fixer.definition.changed(name=shorten(f"Fix: {finding.title}", 72)).model_dump_json()
        run = runs.add(tx, fixer, Cause.MANUAL, now=now, config=config)
        tx.add(FindingMention(run_id=run.id, finding_id=finding_id, kind=Mention.FIXING))
        if finding.is_unread_at(now):
            finding.unread_since = None
            findings.read_finished_runs(tx, [source.id], now=now)
        return queue.Started(run, is_new=True)


def incomplete_fixer(tx: Session, finding: Finding) -> Automation | None:
    fixer = _find_fixer(tx, automations.get(tx, finding.automation_id))
    return fixer if fixer and not _is_complete(fixer) else None


def _is_complete(fixer: Automation) -> bool:
    return fixer.definition.in_worktree and bool(fixer.definition.check_command)


def _fixer_for(ctx: Context, source: Automation) -> Automation:
    if not source.workspace:
        raise Conflict(f"{source.name!r} has no workspace, so there is nothing to change. Give it a folder.")
    with _making_a_fixer:
        with ctx.db.read() as tx:
            fixer = _find_fixer(tx, source)
        if fixer:
            return _with_a_ready_agent(ctx, fixer)
        try:
            fixer = editing.create(ctx, _draft(ctx, source.definition, source.workspace))
        except Invalid as cause:
            raise Conflict(f"No fix can be made in the workspace of {source.name!r}. {cause}") from None
        with ctx.db.write() as tx:
            tx.add(Fixer(automation_id=fixer.id))
        return fixer


def _with_a_ready_agent(ctx: Context, fixer: Automation) -> Automation:
    """Replaces the built-in agent, which stands in while none is ready, once another is."""
    if fixer.definition.agent != "builtin":
        return fixer
    ready = [each for each in Lookups(ctx).agents(fixer.definition.host) if each.ready]
    other = all(each.id != "builtin" for each in ready) and drafts.preselected_agent(ready)
    return editing.edit(ctx, fixer.id, {"agent": other, "model": None}) if other else fixer


def _find_fixer(tx: Session, source: Automation) -> Automation | None:
    there = select(Automation).join(Fixer).where(Automation.workspace == source.workspace)
    found = tx.exec(there.order_by(col(Automation.id)))
    return next((each for each in found if each.definition.host == source.definition.host), None)


def _draft(ctx: Context, source: Definition, workspace: str) -> Definition:
    """Takes the source's agent and commands where they suit a fix, and otherwise what the dialog would."""
    template = templates.packaged()[templates.FINDING_FIXER]
    taken = ["base_branch", *(COMMAND_FIELDS if source.in_worktree else ())]
    if source.agent not in drafts.NEVER_PRESELECTED:
        taken += ["agent", "model"]
    elif source.agent == UPDATER_AGENT:
        # What it takes to reach the project's own indexes.
        taken += ["allowed_hosts", "allowed_paths", "env"]
    given = {name: value for name in taken if (value := getattr(source, name))}
    name = shorten(f"{template.blueprint.name} in {PurePath(workspace).name}", NAME_CHARACTERS)
    place = {"name": name, "workspace": workspace, "host": source.host}
    # On a host that has no sandbox, the user's choice for the source holds for its fixes too.
    if not inventory.sandbox(ctx, source.host).enforced:
        given["sandbox"] = source.sandbox
    draft = drafts.from_fields(Lookups(ctx), given | place, template)
    if draft.agent is None and source.agent == UPDATER_AGENT:
        # An update that passes needs no agent, and one that fails says that it does.
        return draft.changed(agent="builtin")
    if draft.agent is None:
        raise Invalid("No coding agent is ready. Settings says what each one needs.")
    return draft
