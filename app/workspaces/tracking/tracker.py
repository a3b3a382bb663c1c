"""Decides what belongs to a run's change, in a worktree and in place.

Whatever is written belongs to it, except while a setup or check command runs. The tracker scans
the files on both sides of each such command, and carries only the other edits over to the change.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from app.core.limits import PATCH_BYTES
from app.core.projects.artifacts import Artifact, artifact_of
from app.core.text.secrets import Mask
from app.system import secret_store
from app.system.data_folder import write_private
from app.system.git import Git
from app.workspaces import trees
from app.workspaces.files import is_under, next_file_time, written_since
from app.workspaces.repository import Repository, submodules_in
from app.workspaces.tracking import scanning
from app.workspaces.tracking.scanning import Omission
from app.workspaces.trees import Difference

# About what a patch says of a file besides its lines.
HEADER_BYTES = 200
STATE_FILE = "state.json"


@dataclass
class TrackerState:
    """Kept on disk, so that a restart or a follow-up goes on from it."""

    # Trees: what the patch is made against, that with the change, and the files at the last scan.
    base: str
    change: str
    seen: str
    seen_at: int = 0
    base_commit: str | None = None
    # Names of tools' files and folders that stay out although the repository does not ignore them.
    excluded: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    # The folders of the user's submodules that their copies borrow objects from.
    borrowed: list[str] = field(default_factory=list)
    # Files that never join the change, even if the agent stages them.
    private: list[str] = field(default_factory=list)
    # The outermost paths that `seen` lacks, and those of them that a command made.
    unrecorded: list[str] = field(default_factory=list)
    made_by_commands: list[str] = field(default_factory=list)
    omitted: dict[str, Omission] = field(default_factory=dict)
    in_command: bool = False
    # The files to return to, while the worktree holds other versions of some.
    replaced: str | None = None
    # While attempts are made: the change to go back to.
    kept: str | None = None
    # Whether the files may differ from those that setup would make from the base and the change.
    needs_setup: bool = False
    # Whether setup builds something from the project's files, which any change then makes stale.
    setup_builds: bool = False
    # The change from which the worktree was last made again and set up.
    remade_from: str | None = None
    # Files that the agent wrote with an editing tool. They are its work, wherever they are.
    edited_by_hand: list[str] = field(default_factory=list)
    # The files of the run's secrets, whose values must not be stored in a patch.
    secret_files: list[str] = field(default_factory=list)
    # In place: whether the turn is over, so that any further edit is the user's.
    is_final: bool = False


class ChangeTracker:
    """Tracks a run in the workspace itself, whose files it only reads."""

    def __init__(self, git: Git, repository: Repository, folder: Path, indexes: Sequence[Path], under: str):
        """`folder` holds the tracker's own files, and `indexes` are those in which files are staged."""
        git = git.using(GIT_INDEX_FILE=folder / "index")
        self.git = trees.with_own_objects(git, folder / "objects", repository)
        self._folder, self._indexes, self._under = folder, indexes, under
        # False while nothing can have written since the last scan, which spares another.
        self.may_be_behind = True

    @staticmethod
    def in_place(repository: Repository, folder: Path) -> "ChangeTracker":
        git, index = repository.with_lfs_storage(repository.git, folder / "lfs"), repository.git_dir / "index"
        return ChangeTracker(git, repository, folder, [index], str(repository.subfolder))

    @cached_property
    def state(self) -> TrackerState:
        state = TrackerState(**json.loads((self._folder / STATE_FILE).read_bytes()))
        return replace(state, omitted={name: Omission(why) for name, why in state.omitted.items()})

    def start(self) -> None:
        """Takes the files as they are, the user's own uncommitted edits included, for the base."""
        self._start_at("")
        scanning.unhide_files(self.git)
        self._scan(admit=lambda name: True)
        self.state.base = self.state.change = self.state.seen
        self.save()

    def collect(self, *, command_has_ended: bool = False) -> None:
        """Adds to the change what was written since the last scan. No process of the run may be left."""
        try:
            if self.state.in_command:
                self.state.needs_setup |= not command_has_ended
                self._leave_out_command()
            else:
                self._add_edits()
        except BaseException:
            # Half a scan must not count, so the next one starts from what was saved.
            del self.state
            raise
        self.may_be_behind = False

    def finish(self) -> None:
        """Collects the last edits of a turn in place, once."""
        if self.may_be_behind and not self.state.is_final:
            self.collect()
        self.state.is_final = True
        self.save_state()

    @contextmanager
    def command(self) -> Iterator[None]:
        """Keeps what the block writes out of the change. Collect first, if the agent has run."""
        self.state.in_command = self.may_be_behind = True
        self.save()
        yield
        self.collect(command_has_ended=True)

    def patch(self) -> bytes:
        """Returns the change for `git apply` at the top of the repository. Files need not be UTF-8."""
        state = self.state
        return b"" if state.change == state.base else self._patch_file(state.change).read_bytes()

    def changed_files(self) -> dict[str, Difference]:
        return trees.differences(self.git, self.state.base, self.state.change)

    def omitted_work(self) -> dict[str, Omission]:
        """Returns the omitted files that are more than a tool's output."""
        state = self.state
        by_hand, by_commands = set(state.edited_by_hand), set(state.made_by_commands)
        return {
            name: why
            for name, why in state.omitted.items()
            if why is not Omission.IGNORED
            or name in by_hand
            or not (artifact_of(name) or is_under(name, by_commands))
        }

    def keep_out(self, secret_files: Iterable[Path]) -> None:
        """Leaves out of the change, from now on, any file that holds one of these secrets."""
        if (files := sorted(map(str, secret_files))) != self.state.secret_files:
            self.state.secret_files = files
            self.save_state()

    def secret_values(self) -> list[str]:
        files = filter(Path.exists, map(Path, self.state.secret_files))
        return list(filter(None, map(secret_store.read_file, files)))

    def save(self) -> None:
        self.state.seen_at = next_file_time(self._folder)
        self.save_state()

    def save_state(self) -> None:
        write_private(self._folder / STATE_FILE, json.dumps(asdict(self.state)))

    def _start_at(self, tree: str) -> None:
        scanning.seed_index(self.git, index=self._indexes[0], head=tree or self.git.commit("HEAD"))
        listing = self.git("ls-files", "-z", "--stage")
        # A project that commits its dependencies wants new ones in its change too.
        names = (*Artifact.CACHE.names, *Artifact.DEPENDENCY.names)
        excluded = [name for name in names if f"{name.lstrip('*')}/" not in listing]
        self.state = TrackerState(tree, tree, tree, excluded=excluded, submodules=submodules_in(listing))

    def _scan(self, *, admit: Callable[[str], bool]) -> dict[str, Omission]:
        git, state, under = self.git, self.state, self._under
        modified = self._modified_files()
        new = {name for name in scanning.new_files(git, under, excluding=state.excluded) if admit(name)}
        for index in self._indexes if state.seen else ():
            staged = scanning.staged_additions(git, index, since=state.seen, after=state.seen_at, under=under)
            # `git add --all` stages what tools left, too.
            new.update(name for name in staged if artifact_of(name) in (None, Artifact.BUILD) and admit(name))
        omitted = scanning.record(git, modified=modified, new=list(new.difference(state.private)))
        state.seen = git("write-tree", "--missing-ok")
        state.unrecorded = scanning.unrecorded_paths(git, under)
        return omitted

    def _modified_files(self) -> list[str]:
        began = next_file_time(self._folder)
        modified = scanning.modified_files(self.git, self._under)
        if not modified and self._under == ".":
            # Git reads again, at every scan, each file that is no older than its index.
            os.utime(self._folder / "index", ns=(began, began))
        return modified

    def _add_edits(self) -> None:
        state = self.state
        before, unrecorded = replace(state), set(state.unrecorded)

        def is_the_agents(name: str) -> bool:
            # It may only have stopped being ignored, or be a tool's addition to its own output.
            return not is_under(name, unrecorded) or (
                not artifact_of(name) and any(written_since(self.git.folder, [name], before.seen_at))
            )

        omitted = self._scan(admit=is_the_agents)
        self._carry_over(before.seen)
        omitted = {name: omitted[name] for name in written_since(self.git.folder, omitted, before.seen_at)}
        omitted |= dict.fromkeys(self._take_out_secrets(), Omission.HOLDS_SECRET)
        omitted |= dict.fromkeys(self._write_patch_within_limit(before.change), Omission.TOO_LARGE)
        in_submodules = written_since(self.git.folder, state.submodules, before.seen_at)
        omitted |= {name: Omission.IN_SUBMODULE for name in in_submodules if not artifact_of(name)}
        self._handle_omitted(omitted, before)
        self.save()

    def _leave_out_command(self) -> None:
        known = set(self.state.unrecorded)
        self._scan(admit=lambda name: not (artifact_of(name) or is_under(name, known)))
        self._end_command(known)

    def _end_command(self, unrecorded_before: set[str]) -> None:
        state = self.state
        state.made_by_commands = sorted({*state.made_by_commands, *set(state.unrecorded) - unrecorded_before})
        state.in_command = self.may_be_behind = False
        self.save()

    def _carry_over(self, before: str) -> None:
        """Makes in the change the edits that lead from `before` to the files as they are."""
        state = self.state
        if before == state.change:
            state.change = state.seen
            return
        by_commands, entries = trees.differences(self.git, state.change, before), {}
        for path, (old, new) in trees.differences(self.git, before, state.seen).items():
            entries[path] = new
            if path in by_commands:
                state.needs_setup = True
                # Where the two edits cannot be told apart, the agent's whole file stands.
                if (ours := by_commands[path].before) and old and new:
                    entries[path] = trees.merged_file(self.git, ours=ours, ancestor=old, theirs=new) or new
        state.change = trees.edited(self.git, state.change, entries)

    def _take_out_secrets(self) -> list[str]:
        """Takes the files that hold a secret out of the change, and returns them."""
        state = self.state
        if not (values := self.secret_values()):
            return []
        mask, changed = Mask(values), self.changed_files()
        written = {sides.after for sides in changed.values() if sides.after}
        holding = {entry for entry, text in trees.texts(self.git, written) if mask.finds(text)}
        found = [path for path, sides in changed.items() if sides.after in holding or mask.finds(path)]
        state.change = trees.edited(self.git, state.change, {path: changed[path].before for path in found})
        return found

    def _write_patch_within_limit(self, earlier: str) -> list[str]:
        """Takes the largest files out of the change until its patch fits, and returns them."""
        state = self.state
        if state.change in (earlier, state.base):
            return []
        changed = self.changed_files()
        sizes = trees.sizes(self.git, {entry for sides in changed.values() for entry in sides if entry})
        weights = {path: [sizes.get(entry, 0) for entry in sides if entry] for path, sides in changed.items()}
        dropped = [path for path in changed if max(weights[path]) > PATCH_BYTES]
        kept = sorted(changed.keys() - set(dropped), key=lambda path: sum(weights[path]))
        while True:
            undone = {path: changed[path].before for path in dropped}
            state.change = trees.edited(self.git, state.change, undone)
            file = self._patch_file(state.change)
            self.git.write_to(file, *trees.PATCH, state.base, state.change)
            if (excess := file.stat().st_size - PATCH_BYTES) <= 0:
                return dropped
            file.unlink()
            while excess > 0 and kept:
                dropped.append(kept.pop())
                excess -= sum(weights[dropped[-1]]) + HEADER_BYTES

    def _patch_file(self, tree: str) -> Path:
        return self._folder / f"{tree}.patch"

    def _handle_omitted(self, omitted: dict[str, Omission], before: TrackerState) -> None:
        self.state.omitted |= omitted
