"""Has the project's own package managers write updates into a run's worktree."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from shutil import which

from app.core.projects import locks
from app.core.projects.commands import run_in
from app.core.projects.files import plain
from app.core.projects.locks import WAIT_DAYS, Lock, Versions, rank
from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.steps import StepResult
from app.core.runs.warnings import WarningKind
from app.core.text import terminal
from app.runs.checking.checker import Checker
from app.runs.execution import commands
from app.system.sandbox import private_home
from app.workspaces import trees

SETTINGS = ("pyproject.toml", "uv.toml", "poetry.toml", ".npmrc", "pnpm-workspace.yaml", ".yarnrc.yml")
UPDATE_PINS = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("update_pins.py"))])


@dataclass(frozen=True)
class Update:
    lock: Lock
    name: str
    # Empty for a package that is added, or removed.
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name} {self.new}"

    @property
    def key(self) -> str:
        return f"update:{self.name}@{self.new}"

    @property
    def is_step_up(self) -> bool:
        return bool(self.old and self.new) and rank(self.new) > rank(self.old)

    @property
    def is_step_down(self) -> bool:
        return bool(self.old and self.new) and not self.is_step_up


class Resolver:
    def __init__(self, checker: Checker) -> None:
        self._turn, self._directory, self._tracker = checker.turn, checker.directory, checker.worktree.tracker
        self._here, _ = checker.folders()
        self.locks = locks.locks_for(self._turn.definition.setup_command, self._here)
        if not self.locks:
            raise RunFailed(
                Reason.WORKSPACE_ERROR,
                "The setup command installs from no lock file of uv, Poetry, npm, pnpm, Yarn, Cargo or Go, "
                "and from no pinned requirements. Commit one, install its tool, and have setup call that.",
            )
        self._manifests = {
            lock: {path: self._here.files.text(path) or "" for path in lock.manifests} for lock in self.locks
        }
        # The files that each set of updates came to, so that no set is resolved twice.
        self._trees: dict[frozenset[Update], str] = {}

    @cached_property
    def waits(self) -> dict[str, str | None]:
        """By the lock file's path: the variables that pass over young releases, or None where none can."""
        return {lock.path: self._wait_for(lock) for lock in self.locks}

    def available(self) -> list[Update]:
        """Returns the updates within the declared ranges, and leaves the base's files in place."""
        for lock in self.locks:
            before = self._tracker.state.change
            result = self._update(lock, lock.manager.everything.split())
            if not (result.passed or result.blocked) and self.waits[lock.path]:
                # An index may not say when its releases were made.
                self.waits[lock.path] = None
                self._tracker.change_to(before)
                result = self._update(lock, lock.manager.everything.split())
            if not result.passed:
                fix = f"See that `{lock.program}` is installed, and can update {lock.path}."
                failure = RunFailed(Reason.SETUP_FAILED, f"{result.in_words()} {fix}")
                raise commands.as_outage_if_offline(self._turn, failure, result.output)
        made = self.made()
        found = [update for update in made if update.is_step_up]
        if not any(update.is_step_down for update in made):
            self._trees[frozenset(found)] = self._tracker.state.change
        self._tracker.change_to(self._tracker.state.base)
        return found

    def beyond_the_ranges(self, available: Collection[Update]) -> Iterator[Update]:
        """Yields the latest release of each direct dependency whose range does not allow it."""
        for lock in (each for each in self.locks if each.manager.outdated):
            with self._tracker.undoing():
                result = self._run(lock, lock.manager.outdated, wait=self.waits[lock.path] or "")
            latest = locks.versions_in(terminal.plain(result.output), lock.manager.latest)
            # Some exit with 1 to say that they have found something.
            if not (result.passed or latest):
                unseen = f"Releases beyond the ranges of {lock.path} were not seen. {result.in_words()}"
                self._turn.warn(WarningKind.COULD_NOT_LOOK, unseen)
            locked = self._versions(lock, self._tracker.state.base)
            for name in sorted(latest.keys() & locked.keys()):
                update = Update(lock, name, max(locked[name], key=rank), max(latest[name], key=rank))
                is_new = update.is_step_up and update.key not in (each.key for each in available)
                if is_new and self._widened(update):
                    yield update

    def make(self, updates: Collection[Update], *, widening: bool = False) -> StepResult | None:
        """Replaces the change with these updates. Returns the result of a command that has failed."""
        tracker = self._tracker
        if tree := self._trees.get(frozenset(updates)) if updates else None:
            tracker.change_to(tree)
            return None
        edits = {path: new for each in updates if widening for path, new in self._widened(each).items()}
        tracker.change_to(trees.edited(tracker.git, tracker.state.base, edits))
        for lock in self.locks:
            named = [lock.manager.package.format(**vars(each)) for each in updates if each.lock is lock]
            if named and not (result := self._update(lock, named)).passed:
                return result
        self._trees[frozenset(updates)] = tracker.state.change
        return None

    def made(self) -> list[Update]:
        """Returns what the change does to each package."""
        found, state = [], self._tracker.state
        for lock in self.locks:
            before, after = self._versions(lock, state.base), self._versions(lock, state.change)
            for name in sorted(before | after):
                old, new = before.get(name, set()), after.get(name, set())
                if old != new:
                    sides = (old - new or old, new - old or new)
                    found.append(Update(lock, name, *(max(each, key=rank, default="") for each in sides)))
        return found

    def is_direct(self, update: Update) -> bool:
        """Returns whether a manifest names the package."""
        named = re.compile(rf"(?im)(^|[\"']){re.escape(update.name)}(?![\w./-])")
        return any(map(named.search, self._manifests[update.lock].values()))

    def _update(self, lock: Lock, packages: Collection[str]) -> StepResult:
        manager = lock.manager
        result = self._run(lock, manager.update, packages, wait=self.waits[lock.path] or "")
        self._tracker.collect()
        if result.passed and manager.needs_second_pass and self.waits[lock.path]:
            lowered = (each for each in self.made() if each.lock is lock and each.is_step_down)
            back = [manager.package.format(name=f"{each.name}<={each.old}") for each in lowered]
            result = self._run(lock, manager.update, back)
            self._tracker.collect()
        return result

    def _run(self, lock: Lock, template: str, packages: Collection[str] = (), wait: str = "") -> StepResult:
        command = (f"export {wait} && {template}" if wait else template).format(
            program=lock.program,
            packages=shlex.join(packages),
            lock=shlex.quote(lock.name),
            update_pins=UPDATE_PINS,
            days=WAIT_DAYS,
            minutes=WAIT_DAYS * 24 * 60,
            date=f"{self._turn.run.created_at - timedelta(days=WAIT_DAYS):%Y-%m-%dT%H:%M:%SZ}",
        )
        self._tracker.may_be_behind = True
        command = run_in(self._here.way_to(lock.folder), command.strip())
        return commands.run_step(self._turn, "update", command, self._directory)

    def _wait_for(self, lock: Lock) -> str | None:
        manager = lock.manager
        if not manager.wait:
            return None
        if any(
            map(locks.OWN_WAIT.search, [*map(lock.folder.text, SETTINGS), *private_home.users_settings()])
        ):
            return ""
        if not manager.waits_from or (manager is locks.PINS and which("uv")):
            return manager.wait
        version = re.search(r"\d+\.\d+", self._run(lock, "{program} --version").output)
        return manager.wait if version and rank(version[0]) >= rank(manager.waits_from) else None

    def _versions(self, lock: Lock, tree: str) -> Versions:
        # Not through `CommittedFiles`, for which a lock file may be too large.
        text = self._tracker.git.ask("cat-file", "blob", f"{tree}:{lock.path}")
        return locks.versions_in(plain(text), lock.manager.locked)

    def _widened(self, update: Update) -> dict[str, trees.Entry]:
        """Returns each manifest that has a range for the package, with one that allows the update."""
        return {
            path: trees.with_text(self._tracker.git, trees.Entry("100644", ""), new)
            for path, text in self._manifests[update.lock].items()
            if (new := locks.widened(text, update.name, update.new)) != text
        }
