"""Makes the definition for a member of a group, with what belongs to its own workspace."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from app.automations import drafts
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import COMMAND_FIELDS, Definition
from app.core.github.trigger import GitHubTrigger
from app.core.problems import Invalid, Problem
from app.core.triggers import Manual
from app.hosts import inventory


class Adapter:
    """Carries one member's definition, the model, over to other workspaces.

    Where the model has what was found in its own workspace, such as its test command, another member gets
    what is found in its own.
    """

    def __init__(self, ctx: Context, lookups: Lookups, model: Definition) -> None:
        self._ctx, self._lookups, self._model = ctx, lookups, model

    def new_in(self, workspace: str) -> Definition:
        model = self._model
        has_branch = model.base_branch in self._lookups.folder(model.host, workspace).branches
        draft = model.changed(workspace=workspace, base_branch=model.base_branch if has_branch else None)
        chosen = (name for name in COMMAND_FIELDS if getattr(model, name))
        return self._with_its_own(draft, ("trigger", *model.detected_fields, *chosen))

    def edited(self, member: Definition, changed: Collection[str]) -> Definition:
        changes = {name: getattr(self._model, name) for name in changed if name != "workspace"}
        # A command that was cleared is cleared for all, also where the model has none to detect.
        return self._with_its_own(member.changed(**changes), [name for name in changes if changes[name]])

    def _with_its_own(self, draft: Definition, names: Collection[str]) -> Definition:
        model, own = self._model, dict[str, Any]()
        if set(names) & set(COMMAND_FIELDS):
            for_model = {}
            with suppress(Problem):
                for_model = _detected(self._lookups, model)
            found = [name for name in for_model if name in names and for_model[name] == getattr(model, name)]
            own = {name: _detected(self._lookups, draft).get(name) for name in found}
        if "trigger" in names and isinstance(trigger := model.trigger, GitHubTrigger):
            is_its_own = (self._repository_of(model) or "").lower() == trigger.repository.lower()
            if is_its_own and (repository := self._repository_of(draft)):
                own["trigger"] = trigger.model_copy(update={"repository": repository})
            elif is_its_own:
                raise Invalid(
                    f"{draft.workspace} has no remote on GitHub to watch. Add one, or leave it out."
                )
        return draft.changed(**own)

    def _repository_of(self, draft: Definition) -> str | None:
        with suppress(Invalid):
            path = self._lookups.folder(draft.host, str(draft.workspace)).path
            return inventory.github_repository(
                self._ctx, draft.host, draft.changed(workspace=path, trigger=Manual())
            )
        return None


def _detected(lookups: Lookups, draft: Definition) -> dict[str, str | None]:
    if not (draft.workspace and draft.in_worktree):
        return {}
    return drafts.commands_as_fields(lookups.commands(draft.host, draft.workspace, draft.base_branch))
