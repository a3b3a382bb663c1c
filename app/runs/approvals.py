"""Requests that wait for the user."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from sqlmodel import Session, col, select

from app.context import Context
from app.core.definition import Definition
from app.core.permissions.actions import Action, Permission
from app.core.permissions.grants import Grant, Refusal, once_allowed
from app.core.preferences import AlertKind
from app.core.problems import Conflict, NotFound
from app.core.runs.statuses import Concern
from app.core.text.formatting import shorten
from app.outbox import alerting
from app.store import automations, runs
from app.store.tables import Answer, Approval, Automation, Run
from app.store.tables.columns import MAX_ID

Choice = Literal["allow", "always", "deny"]
_ANSWERS: dict[Choice, Answer] = {"allow": Answer.ALLOWED, "always": Answer.ALWAYS, "deny": Answer.DENIED}
ONLY_SETUP = "The agent and the check cannot reach it."


class Waiting(NamedTuple):
    approval: Approval
    automation_id: int | None


class Offer(NamedTuple):
    """What Allow for Later Runs can be chosen for."""

    refusal: Refusal
    # False for a host that only the setup command was allowed.
    was_refused: bool
    is_allowed_now: bool


def waiting(tx: Session) -> Sequence[Waiting]:
    query = select(Approval, Run.automation_id).join(Run).where(Approval.answer == Answer.WAITING)
    return [Waiting(*row) for row in tx.exec(query.order_by(col(Approval.id)))]


def granted_for_good(tx: Session, run_id: int) -> list[Grant]:
    """Returns what the user answered "Always" to in this run."""
    always = select(Approval).where(Approval.run_id == run_id, Approval.answer == Answer.ALWAYS)
    return [approval.grant for approval in tx.exec(always) if approval.grant]


def answer(ctx: Context, approval_id: int, choice: Choice) -> Approval:
    with ctx.db.write() as tx:
        approval = tx.get(Approval, approval_id) if approval_id <= MAX_ID else None
        if approval is None:
            raise NotFound(f"There is no approval {approval_id}. Its run may have been deleted.")
        if approval.answer is not Answer.WAITING:
            raise Conflict(f"This request is no longer waiting: its answer is {approval.answer.value!r}.")
        if choice == "always":
            _grant(ctx, tx, runs.get(tx, approval.run_id), approval.grant)
        _close(tx, approval, _ANSWERS[choice])
        return approval


def offers(tx: Session, run: Run) -> list[Offer]:
    refused = {each.subject: each for each in run.refusals or ()}
    used = {
        host: Refusal(host, ONLY_SETUP, Grant("allowed_hosts", (host,)))
        for host in run.setup_hosts or ()
        if host not in refused
    }
    if run.automation_id is None or not (refused or used):
        return []
    now = automations.get(tx, run.automation_id).definition
    return [
        Offer(
            each,
            each.subject in refused,
            each.grant is not None and _granted(now, each.grant, each.needs_level) == now,
        )
        for each in (refused | used).values()
    ]


def allow_refused(ctx: Context, run_id: int, subjects: Collection[str] | None = None) -> Automation:
    """Lets later runs do what this one was refused, or only some of it.

    A host that the setup command used is allowed only if `subjects` names it.
    """
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        offered = {
            each.refusal.subject: each.refusal for each in offers(tx, run) if subjects or each.was_refused
        }
        if unknown := [subject for subject in subjects or () if subject not in offered]:
            raise Conflict(
                f"{shorten(unknown[0], 200)} was not refused in this run. Name one of its refusals."
            )
        if not (chosen := [offered[subject] for subject in subjects or offered]):
            raise Conflict("Nothing was refused in this run.")
        for refusal in [each for each in chosen if each.grant] or chosen:
            automation = _grant(ctx, tx, run, refusal.grant, level=refusal.needs_level)
        run.message = run.message and once_allowed(run.message, chosen)
        run.warnings = run.warnings and tuple(
            replace(each, message=once_allowed(each.message, chosen)) for each in run.warnings
        )
        return automation


def ask(ctx: Context, run_id: int, action: Action, grant: Grant | None, expires_at: datetime) -> int:
    now = ctx.clock.now()
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        grant = grant if run.automation_id else None
        tx.add(
            approval := Approval(
                run_id=run_id, asked_at=now, expires_at=expires_at, action=action, grant=grant
            )
        )
        if run.automation_id and run.is_active:
            run.unread_since = now
            alerting.raise_alert(tx, AlertKind.APPROVAL, run, f"It asks for: {action.subject}", now=now)
    return approval.id


def answer_to(ctx: Context, approval_id: int) -> Answer:
    with ctx.db.read() as tx:
        return tx.get_one(Approval, approval_id).answer


def expire(ctx: Context, approval_id: int) -> Answer:
    """Ends an unanswered approval. An answer that came at the last moment stands."""
    with ctx.db.write() as tx:
        approval = tx.get_one(Approval, approval_id)
        if approval.answer is Answer.WAITING:
            _close(tx, approval, Answer.EXPIRED)
            run = runs.get(tx, approval.run_id)
            run.unread_for = Concern.APPROVAL_EXPIRED
            # An active run reaches the Inbox when it ends.
            if run.automation_id and not run.is_active:
                run.unread_since = ctx.clock.now()
        return approval.answer


def withdraw(tx: Session, run_id: int) -> None:
    for approval in tx.exec(
        select(Approval).where(Approval.run_id == run_id, Approval.answer == Answer.WAITING)
    ).all():
        _close(tx, approval, Answer.EXPIRED)


def _close(tx: Session, approval: Approval, answer: Answer) -> None:
    approval.answer = answer
    run = runs.get(tx, approval.run_id)
    if run.is_active:
        run.unread_since = None


def _grant(
    ctx: Context, tx: Session, run: Run, grant: Grant | None, *, level: Permission | None = None
) -> Automation:
    if grant is None or run.automation_id is None:
        raise Conflict(
            "No allow-list can cover this action. Allow it once, or change the automation's permissions."
        )
    automation = automations.get(tx, run.automation_id)
    definition = _granted(automation.definition, grant, level)
    automations.define(tx, automation, definition, now=ctx.clock.now(), zone=ctx.clock.zone())
    return automation


def _granted(definition: Definition, grant: Grant, level: Permission | None) -> Definition:
    raised = level if level and definition.permission is Permission.READ_ONLY else definition.permission
    return definition.with_grant(grant).changed(permission=raised)
