"""Decides how a run's change is committed: with which title and messages, and on which branch.

With `isolation` set to `branch`, all of an automation's runs build up their work on one lasting branch.
"""

import threading
from collections.abc import Iterator

from sqlmodel import select

from app.context import Context
from app.core.definition import SCRIPT_AGENT
from app.core.diffs.listing import list_files
from app.core.runs.findings import Mention
from app.core.text import titles
from app.core.text.mentions import for_github
from app.store import changes, findings
from app.store.database import retry_while_away
from app.store.tables import Automation, Change, ChangeState, LastingBranch, Run
from app.workspaces.branches import Stage, free_name, joined, tip_with_remote
from app.workspaces.merging import moved_patch
from app.workspaces.repository import Repository

MESSAGE_CHARACTERS = 2000
RECENT_COMMITS = 30
_claiming = threading.Lock()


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


def stages_of(ctx: Context, run: Run, repository: Repository, patch: bytes, answer: str = "") -> list[Stage]:
    """Returns what each of a change's commits holds and says. `answer` is that of a turn still under way."""
    body = answer = (answer or run.output or "").strip()
    if run.definition.agent != SCRIPT_AGENT and titles.from_answer(answer):
        body = answer.partition("\n")[2].strip()
    source = f"Made by Dawnrun's run {run.id} of {run.definition.name}."
    if len(body) > MESSAGE_CHARACTERS:
        body = body[:MESSAGE_CHARACTERS].rsplit("\n", 1)[0] + "\n…"
    parts = (title_of(ctx, run, repository, answer), body, run.evidence, source)
    message = for_github("\n\n".join(filter(None, parts)), is_markdown=False)
    return [*_kept_attempts(ctx, run, repository), Stage(patch, message)]


def _kept_attempts(ctx: Context, run: Run, repository: Repository) -> Iterator[Stage]:
    """Yields each kept attempt on the run's present base, unless it edits a file that the change does not."""
    if not (measured := run.measured):
        return
    with ctx.db.read() as tx:
        paths = {each.path for each in changes.files(tx, run.id)}
    subjects, base = _recent_subjects(run, repository), run.base_commit or ""
    for number, attempt in enumerate(measured.attempts, 1):
        if attempt.kept and (file := ctx.folder.run(run.id).kept_attempt(number)).exists():
            moved = moved_patch(repository, file.read_bytes(), measured.base, base)
            if not moved.conflicts and all(each.path in paths for each in list_files(moved.patch)):
                title = titles.in_style(attempt.summary or run.definition.name, subjects, is_fix=False)
                yield Stage(moved.patch, for_github(f"{title}\n\n{attempt.verdict}", is_markdown=False))


def _recent_subjects(run: Run, repository: Repository) -> list[str]:
    log = ("log", "--no-merges", "--no-show-signature", "--format=%s", f"-{RECENT_COMMITS}")
    return repository.git(*log, run.commit_of_base_branch or "HEAD", "--").splitlines()


def lasting_branch(ctx: Context, run: Run) -> str | None:
    """Returns its name, which is None until one of the automation's runs has committed."""

    def look() -> str | None:
        with ctx.db.read() as tx:
            branch = tx.get(LastingBranch, run.automation_id) if run.automation_id else None
            return branch.name if branch else None

    return retry_while_away(look) if run.definition.has_lasting_branch else None


def starting_commit(ctx: Context, run: Run, repository: Repository, base: str) -> str:
    """Where the run's worktree starts, given the base branch's commit. A conflict fails the run."""
    if not ((name := lasting_branch(ctx, run)) and (tip := tip_with_remote(repository, name))):
        return base
    return joined(repository, tip, base, branch=name, other=run.definition.base_branch or "its base")


def kept_tip(repository: Repository, change: Change) -> str | None:
    """Returns the tip of a kept change's branch, with what others have pushed to it."""
    return tip_with_remote(repository, change.branch or "") if change.state is ChangeState.KEPT else None


def branch_for(ctx: Context, run: Run, change: Change, repository: Repository, *, aside: bool) -> str:
    """Returns the automation's lasting branch, or else, or if the change is put `aside`, one of its own."""
    wanted, lasting = f"dawnrun/{run.definition.name.lower()}", lasting_branch(ctx, run)
    if run.definition.has_lasting_branch and not aside:
        return lasting or _claim_name(ctx, run, repository, wanted)
    own = change.branch if change.branch != lasting else None
    return own or free_name(repository, f"{wanted}-{run.id}")


def _claim_name(ctx: Context, run: Run, repository: Repository, wanted: str) -> str:
    """Stores a name that no other automation has. Their branches may be merged and deleted for now."""
    assert run.automation_id, "only a saved automation has this isolation"
    is_a_neighbour = Automation.workspace == run.definition.workspace
    with _claiming:
        with ctx.db.read() as tx:
            taken = tx.exec(select(LastingBranch.name).join(Automation).where(is_a_neighbour)).all()
        name = free_name(repository, wanted, taken)
        with ctx.db.write() as tx:
            tx.merge(LastingBranch(automation_id=run.automation_id, name=name))
    return name
