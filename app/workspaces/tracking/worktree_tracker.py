"""Keeps a worktree equal to its base, its change and what setup made, so that a check tests the change."""

import glob
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from app.core.limits import MIB
from app.core.projects.artifacts import Artifact, artifact_of, is_built_from_source
from app.core.projects.detection import is_dependency_file
from app.system.git import Git
from app.workspaces import files, trees
from app.workspaces.files import is_under
from app.workspaces.repository import Repository
from app.workspaces.tracking import scanning
from app.workspaces.tracking.scanning import Omission
from app.workspaces.tracking.tracker import ChangeTracker, TrackerState
from app.workspaces.trees import Entry

# Past this, build output that no command made is not worth keeping for the user.
KEPT_BUILD_BYTES = 10 * MIB


class WorktreeTracker(ChangeTracker):
    """After each turn, what the agent wrote and the change cannot hold is moved to the folder `left_out`."""

    def __init__(
        self, git: Git, repository: Repository, folder: Path, indexes: Sequence[Path], left_out: Path
    ):
        super().__init__(git, repository, folder, indexes, ".")
        self._left_out = left_out
        # What the last scan found that tools wrote for the agent, and that is not kept.
        self.dropped: list[str] = []

    def start_at(self, commit: str) -> None:
        """Starts tracking a worktree that was just checked out, which needs no scan."""
        self._start_at(self.git("rev-parse", f"{commit}^{{tree}}"))
        self.state.base_commit, self.state.needs_setup = commit, True
        # The change still lacks what an earlier worktree of the run left out.
        for folder, _, names in os.walk(self._left_out):
            for name in names:
                self.state.omitted[str(Path(folder, name).relative_to(self._left_out))] = Omission.IGNORED
        self.save()

    def set_change(self, patch: bytes) -> None:
        """Replaces the change. The files follow at the next `reset`."""
        self.state.change = trees.patched(self.git, self.state.base, patch)
        self._patch_file(self.state.change).write_bytes(patch)

    def reset(self, *, keep_dependencies: bool) -> None:
        """Removes all but the base and the change, which then have yet to be set up."""
        spared = [Artifact.DEPENDENCY] if keep_dependencies else []
        found = (*scanning.unrecorded_paths(self.git, "."), *self.state.submodules)
        self._delete(name for name in found if artifact_of(name) not in spared)
        self.git("read-tree", "--reset", "-u", self.state.change)
        self.state.seen, self.state.unrecorded, self.state.needs_setup = self.state.change, [], True

    def own_its_objects(self) -> None:
        """Copies the objects that git found unreferenced in the user's repository, which may prune them."""
        wanted = f"{self.state.change}\n{self.state.seen}\n^{self.state.base}\n".encode()
        self.git("pack-objects", "--quiet", "--revs", str(self._folder / "objects/pack/pack"), stdin=wanted)

    def collect(self, *, command_has_ended: bool = False) -> None:
        super().collect(command_has_ended=command_has_ended)
        if self.state.replaced and not command_has_ended:
            self._put_back_replaced()

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Undoes what a command writes in the block, except tools' caches and ignored folders."""
        state = self.state
        state.in_command = self.may_be_behind = True
        self.save_state()
        yield
        if self._modified_files():
            self.git("read-tree", "--reset", "-u", state.seen)
        known, found = set(state.unrecorded), scanning.unrecorded_paths(self.git, ".")
        strays = {name for name in found if not (artifact_of(name) or is_under(name, known))}
        strays -= scanning.ignored_folders(self.git) if strays else set()
        self._delete(strays)
        state.unrecorded = [name for name in found if name not in strays]
        self._end_command(known)

    @contextmanager
    def with_files(self, entries: Mapping[str, Entry | None], *, outdates_setup: bool) -> Iterator[None]:
        """Has other versions of these files in the worktree for the block. The change stays as it is."""
        state, needed_setup = self.state, self.state.needs_setup
        state.replaced, state.needs_setup = state.seen, True
        try:
            self._switch_to(trees.edited(self.git, state.seen, entries))
            if outdates_setup:
                # Setup may fail where it has run before. Node's installers never do, and are slow.
                made = filter(artifact_of, {*state.unrecorded} - {*state.private})
                self._delete(name for name in made if "node_modules" not in name)
            yield
        except BaseException:
            self.may_be_behind = True
            raise
        self._put_back_replaced()
        self.state.needs_setup = needed_setup or outdates_setup
        self.save_state()

    def change_to(self, tree: str) -> None:
        """Replaces the change, and the files with it."""
        state = self.state
        if changed := trees.differences(self.git, state.change, tree):
            entries = {path: sides.after for path, sides in changed.items()}
            self.git.write_to(self._patch_file(tree), *trees.PATCH, state.base, tree)
            self._switch_to(trees.edited(self.git, state.seen, entries))
            state.change, state.remade_from = tree, None
            self.save_state()

    def fall_back_to(self, tree: str | None) -> None:
        self.state.kept = tree
        self.save_state()

    def end_attempts(self) -> None:
        """Goes back to the change that was last kept, if attempts are being made."""
        if (state := self.state).kept not in (None, state.change):
            state.needs_setup, state.omitted = True, {}
            self.change_to(state.kept or state.base)
        if state.kept:
            self.fall_back_to(None)

    def _put_back_replaced(self) -> None:
        self._switch_to(self.state.replaced or self.state.seen)
        self.state.replaced = None
        self.save_state()

    def _switch_to(self, tree: str) -> None:
        state = self.state
        state.in_command = True
        self.save_state()
        self.git("read-tree", "--reset", "-u", tree)
        self._delete_bytecode(trees.differences(self.git, state.seen, tree))
        state.seen, state.in_command = tree, False
        self.save()

    def _delete(self, names: Iterable[str]) -> None:
        for path in filter(None, (files.inside(self.git.folder, name) for name in names)):
            files.delete(path)

    def _delete_bytecode(self, edited: Iterable[str]) -> None:
        """Deletes bytecode, which Python would trust for a same-sized edit within the second."""
        for source in (Path(name) for name in edited if name.endswith(".py")):
            if inside := files.inside(self.git.folder, f"{source.parent}/__pycache__/x"):
                for bytecode in inside.parent.glob(f"{glob.escape(source.stem)}.*.pyc"):
                    files.delete(bytecode)

    def bring_back_left_out(self) -> None:
        """Moves the left-out files back, so that the agent finds them where it wrote them."""
        for name in list(self.state.omitted):
            if files.move(name, source=self._left_out, target=self.git.folder):
                del self.state.omitted[name]

    def note_setup(self, *, passed: bool) -> None:
        """Notes how setup went, and whether it has built anything."""
        state = self.state
        state.needs_setup = not passed
        recorded = trees.differences(self.git, state.change, state.seen)
        made = {*state.unrecorded, *recorded}.difference(state.private)
        state.setup_builds = any(
            is_built_from_source(name) and not is_dependency_file(name)
            for name in made
            if not _is_empty_folder(self.git.folder / name)
        )
        self.save()

    def _handle_omitted(self, omitted: dict[str, Omission], before: TrackerState) -> None:
        state, root, existed = self.state, self.git.folder, set(before.unrecorded)
        written = dict.fromkeys(files.written_since(root, state.unrecorded, before.seen_at), Omission.IGNORED)
        self._delete_bytecode(trees.differences(self.git, before.seen, state.seen))
        to_keep = self._sort_out(written | omitted, existed)
        self._left_out.parent.mkdir(parents=True, exist_ok=True)
        for name in to_keep:
            files.move(name, source=root, target=self._left_out)
        state.omitted |= to_keep
        self._restore([name for name, why in omitted.items() if why is not Omission.IN_SUBMODULE])

        installed = (name for name in existed if artifact_of(name) is not Artifact.CACHE)
        is_lost = any(not os.path.lexists(root / name) for name in installed)
        edited = [name for name, why in to_keep.items() if why is Omission.IN_SUBMODULE]
        edited += (name for name in to_keep if is_under(name, existed))
        state.needs_setup |= bool(self.dropped or is_lost or edited)
        if to_keep:
            state.unrecorded = scanning.unrecorded_paths(self.git, ".")

    def _sort_out(self, written: dict[str, Omission], existed: Container[str]) -> dict[str, Omission]:
        """Deletes caches, notes what else tools wrote in `dropped`, and returns the files to keep."""
        root, to_keep, built, self.dropped = self.git.folder, {}, {}, []
        for name, why in written.items():
            kind = artifact_of(name)
            if kind is None or why is not Omission.IGNORED or name in self.state.edited_by_hand:
                to_keep[name] = why
            elif kind is Artifact.CACHE:
                files.delete(root / name)
            elif kind is Artifact.BUILD and not is_under(name, existed):
                built[name] = (root / name).lstat().st_size
            else:
                self.dropped.append(name)
        if sum(built.values()) > KEPT_BUILD_BYTES:
            self.dropped += built
            return to_keep
        return to_keep | dict.fromkeys(built, Omission.IGNORED)

    def _restore(self, names: list[str]) -> None:
        """Gives these paths what the change has for them, in the index and in the worktree."""
        if not names:
            return
        state = self.state
        differing = trees.differences(self.git, state.seen, state.change)
        entries = {name: differing[name].after for name in names if name in differing}
        trees.set_in_index(self.git, entries, id_length=len(state.seen))
        state.seen = self.git("write-tree", "--missing-ok")
        stale = set(names).intersection(self._modified_files())
        self.git.for_each(stale, "checkout-index", "--force", "--index", "-z", "--stdin")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
