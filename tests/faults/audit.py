"""Checks what must hold after any number of crashes. Each check yields a message for each violation."""

import sqlite3
import subprocess
from collections import Counter
from contextlib import closing, suppress
from datetime import datetime, timedelta
from pathlib import Path

import psutil

from app.core.waits import MOST_RESUMPTIONS
from tests.faults.load import CHECK, SETUP, is_idle
from tests.support.repositories import clone, git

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
        self.checked = dict(self.ask("SELECT id, base_commit FROM run WHERE checked"))

    def ask(self, query):
        with closing(sqlite3.connect(self.home / "dawnrun.db")) as db:
            return db.execute(query).fetchall()

    def faults(self):
        checks = (self.database, self.acknowledged, self.slots, self.starts, self.endings, self.worktrees)
        checks += (self.verdicts, self.checkout, self.branches)
        return self.load.faults + [fault for check in checks for fault in check()]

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
        for route, state in {"discard": "discarded", "apply": "applied", "keep": "kept"}.items():
            for number in self.load.done[route]:
                found = self.changes[number][0]
                if found != state and not (found == "discarded" and number in self.load.asked["discard"]):
                    yield f"The change of run {number} was {state}, and is now {found}."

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
            if not is_idle(run):
                yield f"Run {number} is stuck as {run['status']}."
            elif run["reason"] == "check_failed" and b"+wrong" in self.changes[number][1]:
                continue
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
            "the data folder": self.home.glob("worktrees/[0-9]*"),
            "git": map(Path, listed),
        }
        for where, paths in places.items():
            if odd := {int(path.name.partition("-")[0]) for path in paths} ^ to_review:
                yield f"The worktrees in {where} and the changes to review differ in the runs {sorted(odd)}."
        for number, (_, patch) in self.changes.items():
            if (files := patch.count(b"diff --git")) != 1 or f"result-{number}.txt".encode() not in patch:
                yield f"Run {number} offers a change to {files} files that it did not make."

    def verdicts(self):
        """Checks each Checked patch afresh, with git and a shell alone."""
        fresh = clone(self.load.repo, self.home.parent / "fresh")
        script = f"git apply; {SETUP}; {CHECK}".format(pause=":")
        for number, base in self.checked.items():
            git(fresh, "clean", "-dfx")
            git(fresh, "checkout", "--detach", base)
            if subprocess.run(["sh", "-ec", script], input=self.changes[number][1], cwd=fresh).returncode:
                yield f"Run {number} is Checked, and its patch fails the check."
        for number, (state, patch) in self.changes.items():
            was_asked = number in self.load.done["check"] and state == "awaiting_review"
            if was_asked and b"+wrong" not in patch and number not in self.checked.keys() | self.told_to_stop:
                yield f"Run {number} has a good patch, and Check Again left it unchecked."

    def checkout(self):
        found = set(git(self.load.repo, "status", "--porcelain").splitlines())
        if odd := found ^ {f"?? result-{number}.txt" for number in self._in_state("applied")}:
            yield f"The checkout and the applied changes differ in {sorted(odd)}."
        if locks := list(self.load.repo.glob(".git/**/*.lock")):
            yield f"Git's locks were left: {locks}"

    def branches(self):
        names = git(self.load.repo, "branch", "--list", "--format=%(refname:short)", "dawnrun/*").split()
        # With one file in one commit, each names one.
        found = [git(self.load.repo, "log", "--format=", "--name-only", f"main..{name}") for name in names]
        kept = self._in_state("kept") | self.load.done["keep"]
        if sorted(found) != sorted(f"result-{number}.txt" for number in kept):
            yield f"The branches hold {sorted(found)}, and the kept changes are those of {sorted(kept)}."

    def _in_state(self, wanted):
        return {number for number, (state, _) in self.changes.items() if state == wanted}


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
