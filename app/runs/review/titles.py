"""Writes the title and the commit messages of a run's change."""

from collections.abc import Iterator

from app.context import Context
from app.core.definition import SCRIPT_AGENT
from app.core.diffs.listing import list_files
from app.core.runs.findings import Mention
from app.core.text import titles
from app.core.text.mentions import for_github
from app.store import changes, findings
from app.store.tables import Run
from app.workspaces.branches import Stage
from app.workspaces.merging.catching_up import moved_patch
from app.workspaces.repository import Repository

MESSAGE_CHARACTERS = 2000
RECENT_COMMITS = 30


def title_of(ctx: Context, run: Run, repository: Repository, answer: str) -> str:
    """Takes the agent's own title, or else names what the change mends or edits."""
    with ctx.db.read() as tx:
        evidence, files = changes.evidence_of(tx, run.id), changes.files(tx, run.id)
        fixing = [each.finding.title for each in findings.of_run(tx, run.id, [Mention.FIXING])]
    mended = evidence.mended if evidence else ()
    title = (
        (run.definition.agent != SCRIPT_AGENT and titles.from_answer(answer))
        or (mended and titles.from_names("Fix", mended, "test"))
        or (fixing and f"Fix: {fixing[0]}")
        or titles.from_names("Update", [each.path for each in files] or ["files"], "file")
    )
    return titles.in_style(title, _recent_subjects(run, repository), is_fix=bool(mended or fixing))


def commit_message(ctx: Context, run: Run, repository: Repository, answer: str = "") -> str:
    """`answer` is that of a turn which is still under way."""
    body = answer = (answer or run.output or "").strip()
    if run.definition.agent != SCRIPT_AGENT and titles.from_answer(answer):
        body = answer.partition("\n")[2].strip()
    source = f"Made by Dawnrun's run {run.id} of {run.definition.name}."
    if len(body) > MESSAGE_CHARACTERS:
        body = body[:MESSAGE_CHARACTERS].rsplit("\n", 1)[0] + "\n…"
    parts = (title_of(ctx, run, repository, answer), body, run.evidence, source)
    return for_github("\n\n".join(filter(None, parts)), is_markdown=False)


def kept_attempts(ctx: Context, run: Run, repository: Repository) -> Iterator[Stage]:
    """Yields each kept attempt on the run's present base, unless it edits a file that the change does not."""
    if not (measured := run.measured):
        return
    with ctx.db.read() as tx:
        paths = {each.path for each in changes.files(tx, run.id)}
    subjects, base = _recent_subjects(run, repository), run.base_commit or ""
    for number, attempt in enumerate(measured.attempts, 1):
        if attempt.kept and (file := ctx.folder.run(run.id).kept_attempt(number)).exists():
            moved = moved_patch(repository, file.read_bytes(), old_base=measured.base, new_base=base)
            if not moved.conflicts and all(each.path in paths for each in list_files(moved.patch.patch)):
                title = titles.in_style(attempt.summary or run.definition.name, subjects, is_fix=False)
                yield Stage(moved.patch.patch, for_github(f"{title}\n\n{attempt.verdict}", is_markdown=False))


def _recent_subjects(run: Run, repository: Repository) -> list[str]:
    log = ("log", "--no-merges", "--no-show-signature", "--format=%s", f"-{RECENT_COMMITS}")
    return repository.git(*log, run.commit_of_base_branch or "HEAD", "--").splitlines()
