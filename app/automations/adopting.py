"""Add Repository: proposes the templates that suit a folder's repositories, and saves those chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.automations import drafts, groups, templates
from app.automations.templates import Template
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import WITHOUT_A_MODEL
from app.core.permissions.actions import SandboxKind
from app.core.problems import Conflict, Invalid
from app.machine import agents, folders
from app.machine.folders import Project
from app.runs import queue
from app.store import automations, preferences
from app.store.tables import Automation

# Each template that is proposed, with what it needs of a project.
NEEDS = {
    "dependency-updates": "lock file",
    "nightly-tests": "tests",
    "nightly-fix": "tests",
    "documentation-drift": "commit",
    "bug-hunt": "commit",
}


@dataclass(frozen=True)
class Proposal:
    template: Template
    # Those that it suits, and that do not have it yet.
    projects: list[Project]
    obstacle: str | None
    ticked: bool


def propose(ctx: Context, projects: Sequence[Project]) -> list[Proposal]:
    has_agent = drafts.preselected_agent(agents.available(ctx)) is not None
    # Nothing is ticked that would pay a model on a night when all is well.
    ticked = ("dependency-updates", "nightly-fix" if has_agent else "nightly-tests")
    with ctx.db.read() as tx:
        present = {(each.shared_name, each.workspace) for each in automations.everything(tx)}
    proposals = []
    for key, needed in NEEDS.items():
        template, obstacle = templates.packaged()[key], None
        suited = [each for each in projects if each.has(needed)]
        new = [each for each in suited if (template.blueprint.name, each.path) not in present]
        if not new:
            obstacle = "It is there already." if suited else f"Found no {needed}."
        elif not (has_agent or "agent" in template.settings):
            obstacle = "It needs an agent."
        proposals.append(Proposal(template, new, obstacle, ticked=key in ticked and not obstacle))
    return proposals


def add(
    ctx: Context, typed: Sequence[str], keys: Sequence[str] | None, *, sandbox: SandboxKind
) -> list[Automation]:
    """Saves a group for each template, or adds to one that it saved before. Returns the new members."""
    if unknown := sorted(set(keys or ()) - NEEDS.keys()):
        raise Invalid(
            f"{unknown[0][:80]!r} is not proposed. Choose from {', '.join(NEEDS)}.", field="templates"
        )
    projects = {each.path: each for folder in typed for each in folders.projects_in(ctx, folder)}
    proposals = propose(ctx, [*projects.values()])
    chosen = [each for each in proposals if (each.ticked if keys is None else each.template.key in keys)]
    if all(each.obstacle for each in chosen):
        causes = (f"{each.template.blueprint.name}: {each.obstacle}" for each in chosen)
        raise Conflict(" ".join(["There is nothing to add. Choose another automation or folder.", *causes]))
    added = [member for each in chosen if not each.obstacle for member in _save(ctx, each, sandbox)]
    with ctx.db.read() as tx:
        is_paused = preferences.read(tx).paused
    for each in added:
        if each.definition.agent in WITHOUT_A_MODEL and not is_paused:
            queue.run_now(ctx, each.id)
    return added


def _save(ctx: Context, proposal: Proposal, sandbox: SandboxKind) -> list[Automation]:
    shared, lookups, template = {"enabled": True, "sandbox": sandbox}, Lookups(ctx), proposal.template
    settings = drafts.for_group(lookups, shared | {"workspace": proposal.projects[0].path}, template)
    members = [
        drafts.from_fields(lookups, shared | {"workspace": each.path, "base_branch": each.branch}, template)
        for each in proposal.projects
    ]
    return groups.join_or_create(ctx, settings, members)
