"""Checks what must hold after any number of crashes. Each check yields a message for each violation."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from app.core.waits import MOST_RESUMPTIONS
from tests.faults.load import RESULT
from tests.support.repositories import git

MINUTE = timedelta(minutes=1)


class Audit:
    def __init__(self, home, load, automations, runs):
        """`automations` is how they stood before they were disabled; `runs` is all that were recorded."""
        self.home, self.load = home, load
        self.automations = {each["id"]: each for each in automations}
        self.runs = {each["id"]: each for each in runs}
        self.changes = {run_id: rest for run_id, *rest in self.ask("SELECT run_id, state, patch FROM change")}
        self.resumed = {run_id for (run_id,) in self.ask("SELECT run_id FROM turn WHERE cause = 'resume'")}
        self.told_to_stop = {run_id for (run_id,) in self.ask("SELECT id FROM run WHERE stop_requested")}

    def ask(self, query):
        with closing(sqlite3.connect(self.home / "dawnrun.db")) as db:
            return db.execute(query).fetchall()

    def faults(self):
        checks = (self.database, self.acknowledged, self.slots, self.starts, self.endings, self.worktrees)
        return [fault for check in checks for fault in check()]

    def database(self):
        if (said := self.ask("PRAGMA integrity_check") + self.ask("PRAGMA foreign_key_check")) != [("ok",)]:
            yield f"The database is damaged: {said}"

    def acknowledged(self):
        for number, promised in self.load.automations.items():
            found = self.automations.get(number)
            if not found or found["revision"] < promised["revision"]:
                yield f"Revision {promised['revision']} of automation {number} was lost."
            elif found["revision"] == promised["revision"] and found["name"] != promised["name"]:
                yield f"Automation {number} is not as it was acknowledged."
        for number, promised in self.load.runs.items():
            if not (found := self.runs.get(number)) or found["created_at"] != promised["created_at"]:
                yield f"Run {number} was lost."
            elif promised["finished_at"] and found["status"] != promised["status"]:
                yield f"Run {number} was {promised['status']}, and is now {found['status']}."
        for number in self.load.discarded:
            if self.changes[number][0] != "discarded":
                yield f"The discarded change of run {number} is back."

    def slots(self):
        for number, first in self.load.first_slots.items():
            rows = [run for run in self.runs.values() if run["automation_id"] == number and run["due_at"]]
            recorded = Counter(
                moment(run["due_at"]) + MINUTE * step
                for run in rows
                for step in range(run["missed_count"] or 1)
            )
            # One that paused itself owes nothing after its last row.
            upcoming = self.automations.get(number, {}).get("next_run_at")
            last = max([*recorded, moment(upcoming or first) - MINUTE])
            owed = (moment(first) + MINUTE * step for step in range((last - moment(first)) // MINUTE + 1))
            if wrong := [f"{slot:%H:%M} {recorded[slot]} times" for slot in owed if recorded[slot] != 1]:
                yield f"Automation {number} has on record the slots {', '.join(wrong[:5])}."

    def starts(self):
        signed = Counter(map(int, self.load.ledger.read_text().split()))
        for number, times in signed.items():
            if times > 1:
                yield f"Run {number} was started {times} times."
            if not self.runs.get(number, {}).get("started_at"):
                yield f"Run {number} was started, and the record does not say so."
        for number, run in self.runs.items():
            if run["status"] == "completed" and number not in signed.keys() | self.resumed:
                yield f"Run {number} is completed, and never started."

    def endings(self):
        for number, run in self.runs.items():
            if not run["finished_at"]:
                yield f"Run {number} is stuck as {run['status']}."
            elif run["status"] == "failed" and run["reason"] != "interrupted":
                yield f"Run {number} failed: {run['message']}"
            elif run["status"] == "failed" and self.automations[run["automation_id"]]["agent"] != "script":
                turns = self.ask(f"SELECT id FROM turn WHERE run_id = {number}")
                if len(turns) <= MOST_RESUMPTIONS and number not in self.told_to_stop:
                    yield f"Run {number} was not resumed: {run['message']}"

    def worktrees(self):
        to_review = {number for number, (state, _) in self.changes.items() if state == "awaiting_review"}
        listed = git(self.load.repo, "for-each-ref", "--format=%(refname)", "refs/dawnrun/bases").split()
        places = {
            "the data folder": self.home.glob("worktrees/*"),
            "git": map(Path, listed),
        }
        for where, paths in places.items():
            if odd := {int(path.name.partition("-")[0]) for path in paths} ^ to_review:
                yield f"The worktrees in {where} and the changes to review differ in the runs {sorted(odd)}."
        for number, (_, patch) in self.changes.items():
            if (files := patch.count(b"diff --git")) != 1 or RESULT.encode() not in patch:
                yield f"Run {number} offers a change to {files} files that it did not make."


def moment(text):
    return datetime.fromisoformat(text)


def processes_in(folder):
    """Finds a test's processes by their working folder, which is always inside that test's own."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder):
                found.append(process)
    return found
