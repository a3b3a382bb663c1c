"""Records a run for each due slot, and advances the due times in the same transaction."""

import logging
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam
from sqlmodel import Session, col, func, select, update

from app.context import Context
from app.core import slots
from app.core.definition import Definition
from app.core.problems import Invalid
from app.core.runs.statuses import Reason, Status
from app.core.triggers import Once
from app.store import automations, preferences, runs, turns
from app.store.signals import AUTOMATIONS, announce
from app.store.tables import Automation, Run, read_definition

log = logging.getLogger(__name__)


def on_save(automation: Automation, before: Definition | None, *, now: datetime) -> None:
    """Refuses to enable a single run whose time has passed."""
    trigger = automation.definition.trigger
    is_new = before is None or before.trigger != trigger or not before.enabled
    if isinstance(trigger, Once) and automation.enabled and is_new and trigger.at <= now:
        raise Invalid("That time has passed. Choose a later one, or use Run now.", field="trigger.at")


def next_due_time(ctx: Context) -> datetime | None:
    """Returns the earliest due time, or None if nothing is scheduled or everything is paused."""
    with ctx.db.read() as tx:
        earliest = select(func.min(Automation.next_run_at))
        return None if preferences.read(tx).paused else tx.exec(earliest).one()


def claim_due(ctx: Context) -> None:
    with ctx.db.write() as tx:
        if not preferences.read(tx).paused:
            _claim(tx, now=ctx.clock.now(), zone=ctx.clock.zone())


def move_to_current_zone(ctx: Context) -> None:
    """Moves the next runs of preset schedules to the zone that the machine is now in."""
    zone = ctx.clock.zone()
    with ctx.db.write() as tx:
        for automation in tx.exec(select(Automation).where(Automation.followed_zone != zone.key)).all():
            try:
                if automation.next_run_at and automation.followed_zone:
                    automation.next_run_at = slots.due_in_new_zone(
                        automation.definition,
                        automation.next_run_at,
                        old=ZoneInfo(automation.followed_zone),
                        new=zone,
                    )
                automation.followed_zone = zone.key
            except Exception:
                _pause_unreadable(tx, automation.id)


def follow_corrected_clock(ctx: Context) -> None:
    """Takes back what a clock that ran ahead has done to due times, end dates and waiting runs."""
    now, zone = ctx.clock.now(), ctx.clock.zone()
    with ctx.db.write() as tx:
        for automation in automations.everything(tx):
            try:
                _set_back(tx, automation, now=now, zone=zone)
            except Exception:
                _pause_unreadable(tx, automation.id)
        for turn in turns.postponed(tx):
            if turn.wait and turn.wait.since > now:
                turn.not_before, turn.wait = now, replace(turn.wait, since=now)


def _set_back(tx: Session, automation: Automation, *, now: datetime, zone: ZoneInfo) -> None:
    definition = automation.definition
    if definition.ends_at and now < definition.ends_at <= automation.updated_at and not definition.enabled:
        automations.define(tx, automation, definition.changed(enabled=True), now=now, zone=zone)
    elif automation.next_run_at:
        automation.next_run_at = slots.due_after_clock_was_set_back(
            definition, automation.next_run_at, now=now, machine_zone=zone
        )


def _claim(tx: Session, *, now: datetime, zone: ZoneInfo) -> None:
    due = select(Automation.id, Automation.next_run_at, Automation.config).where(
        col(Automation.next_run_at) <= now
    )
    busy = set(tx.exec(select(Run.automation_id).where(runs.IS_ACTIVE)))
    rows: list[dict[str, Any]] = []
    moves = []
    for automation_id, due_at, config in tx.exec(due.order_by(col(Automation.next_run_at))).all():
        assert due_at
        # One automation that cannot be read must not hold up the others.
        try:
            definition = read_definition(config)
            found = slots.resolve_due_slots(
                definition, due_at, now=now, machine_zone=zone, busy=automation_id in busy
            )
            next_run_at = slots.next_due(definition, after=now, machine_zone=zone)
        except Exception:
            _pause_unreadable(tx, automation_id)
            continue
        rows += (_row(slot, automation_id, definition, config, now) for slot in found)
        if slots.has_ended(definition, now=now):
            ended = definition.changed(enabled=False)
            automations.define(tx, automations.get(tx, automation_id), ended, now=now, zone=zone)
        else:
            moves.append({"automation_id": automation_id, "next_run_at": next_run_at})
    _reclaim_missed_slots(tx, rows, now=now, zone=zone)
    runs.add_slots(tx, rows)
    if moves:
        # This update bypasses the ORM for speed, so its signal must be sent explicitly.
        announce(tx, AUTOMATIONS)
        tx.connection().execute(
            update(Automation).where(col(Automation.id) == bindparam("automation_id")), moves
        )


def _reclaim_missed_slots(tx: Session, rows: list[dict[str, Any]], *, now: datetime, zone: ZoneInfo) -> None:
    """Takes these slots out of rows in which a clock that ran ahead had recorded them as missed."""
    due = {(row["automation_id"], row["due_at"]) for row in rows if not row["missed_count"]}
    early = select(Run).where(Run.created_at > now, Run.reason == Reason.MISSED, col(Run.due_at) <= now)
    for run in tx.exec(early).all():
        if (run.automation_id, run.due_at) not in due:
            continue
        assert run.due_at and run.missed_until and run.missed_count
        remainders = slots.missed_remainders(
            run.definition, run.due_at, run.missed_until, run.missed_count, machine_zone=zone
        )
        # A clock that ran ahead more than once may have given the next slot a row of its own.
        if rest := next((each for each in remainders if not _has_row(tx, run, each.due_at)), None):
            run.sqlmodel_update(vars(rest))
        else:
            tx.delete(run)
    tx.flush()


def _has_row(tx: Session, run: Run, due_at: datetime) -> bool:
    same_slot = select(Run.id).where(Run.automation_id == run.automation_id, Run.due_at == due_at)
    return tx.exec(same_slot).first() is not None


def _row(
    slot: slots.Slot, automation_id: int, definition: Definition, config: str, now: datetime
) -> dict[str, Any]:
    return vars(slot) | {
        "automation_id": automation_id,
        "config": config,
        "host": definition.host,
        "created_at": now,
        "finished_at": None if slot.status is Status.PENDING else now,
    }


def _pause_unreadable(tx: Session, automation_id: int) -> None:
    log.exception("Automation %s cannot be scheduled.", automation_id)
    automation = automations.get(tx, automation_id)
    automation.next_run_at = automation.followed_zone = None
    automation.paused_because = "Its schedule cannot be read. Save it again; failing that, delete it."
