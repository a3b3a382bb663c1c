"""Reads one file's diff from a run's stored change."""

from app.context import Context
from app.core.diffs.lines import Line, in_whole_file, old_blob, read_lines
from app.core.diffs.listing import PatchFile
from app.core.limits import MIB
from app.core.problems import Conflict, NotFound
from app.hosts.remote_calls import on_the_runs_host
from app.runs.review import worktrees
from app.store import changes, runs

SHOWN_BYTES = 4 * MIB


def files_of(ctx: Context, run_id: int) -> tuple[PatchFile, ...]:
    with ctx.db.read() as tx:
        return changes.files(tx, runs.get(tx, run_id).id)


def find_file(ctx: Context, run_id: int, id_or_path: str) -> PatchFile:
    for file in files_of(ctx, run_id):
        if id_or_path in (file.id, file.path):
            return file
    raise NotFound("This file is not in the change as it is now. Look at the change again.")


def paths_of(ctx: Context, run_id: int, file_ids: list[str]) -> list[str]:
    """Returns the paths of these files, unless the diff of one has changed since its id was read."""
    paths = {file.id: file.path for file in files_of(ctx, run_id)}
    if not paths.keys() >= set(file_ids):
        raise Conflict("The change is no longer the one in which these files were chosen. Choose them again.")
    return [paths[each] for each in file_ids]


def lines_of(ctx: Context, run_id: int, file: PatchFile, *, whole: bool = False) -> list[Line]:
    """Returns the lines of a diff. With `whole` they include those that the patch lacks."""
    if file.is_binary:
        return []
    if file.size > SHOWN_BYTES:
        raise Conflict(_too_large("This diff"))
    with ctx.db.read() as tx:
        section = changes.part_of_patch(tx, run_id, file)
    if not file.is_in(section):
        raise NotFound("The change has just been replaced. Look at it again.")
    lines = read_lines(section)
    if whole and (blob := old_blob(section)):
        return list(in_whole_file(lines, _text_of(ctx, run_id, blob)))
    return lines


@on_the_runs_host
def _text_of(ctx: Context, run_id: int, blob: str) -> str:
    with ctx.db.read() as tx:
        run = runs.get(tx, run_id)
    with worktrees.for_a_page():
        git = worktrees.repository_of(ctx, run).git
        if (size := git.ask("cat-file", "-s", blob)) is None:
            raise Conflict("The repository does not have the file as it was. Open it in your editor.")
        if int(size) > SHOWN_BYTES:
            raise Conflict(_too_large("This file"))
        return git.raw("cat-file", "blob", blob).decode(errors="replace")


def _too_large(what: str) -> str:
    return f"{what} is past {SHOWN_BYTES // MIB} MiB. Download the patch, or open the file in your editor."
