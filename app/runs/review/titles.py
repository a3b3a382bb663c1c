"""Writes the title and the commit message of a run's change."""

from app.context import Context
from app.core.definition import SCRIPT_AGENT
from app.core.runs.findings import Mention
from app.core.text import titles
from app.core.text.mentions import for_github
from app.store import changes, findings
from app.store.tables import Run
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
    log = ("log", "--no-merges", "--no-show-signature", "--format=%s", f"-{RECENT_COMMITS}")
    subjects = repository.git(*log, run.commit_of_base_branch or "HEAD", "--").splitlines()
    return titles.in_style(title, subjects, is_fix=bool(mended or fixing))


def commit_message(ctx: Context, run: Run, repository: Repository, answer: str = "") -> str:
    """`answer` is that of a turn which is still under way."""
    body = answer = (answer or run.output or "").strip()
    if run.definition.agent != SCRIPT_AGENT and titles.from_answer(answer):
        body = answer.partition("\n")[2].strip()
    source = f"Made by Dawnrun's run {run.id} of {run.definition.name}."
    parts = (title_of(ctx, run, repository, answer), body[:MESSAGE_CHARACTERS], run.evidence, source)
    return for_github("\n\n".join(filter(None, parts)), is_markdown=False)
