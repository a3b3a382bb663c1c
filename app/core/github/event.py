"""An event in a GitHub repository."""

from typing import Self

from pydantic import AwareDatetime, BaseModel

from app.core.runs.events import SHOWN_CHARACTERS, Event, OutsideText, untrusted_block, visible_excerpt
from app.core.runs.warnings import listed
from app.core.text.secrets import Mask

SHOWN_NAMES = 30
SHOWN_WORKFLOWS = 5
SHOWN_NAME_CHARACTERS = 60


class FailedJob(BaseModel, frozen=True):
    name: OutsideText
    url: OutsideText = ""
    failed_steps: tuple[OutsideText, ...] = ()
    # The end of its log, or why that could not be read.
    log: OutsideText = ""


class FailedWorkflow(BaseModel, frozen=True):
    """One attempt of a workflow run on a branch of the repository itself."""

    name: OutsideText
    # Of its file in the repository.
    path: OutsideText = ""
    workflow_id: int = 0
    run_id: int
    attempt: int
    # What GitHub started it for, such as "push".
    cause: OutsideText
    branch: OutsideText
    is_default_branch: bool
    commit: str
    jobs: tuple[FailedJob, ...] = ()

    def facts(self) -> dict[str, object]:
        jobs = [
            {
                "name": _short_name(job.name),
                "failed_steps": [visible_excerpt(step, 200) for step in job.failed_steps[:SHOWN_NAMES]],
                "end_of_log": visible_excerpt(job.log, SHOWN_CHARACTERS).splitlines(),
            }
            for job in self.jobs
        ]
        names = {"workflow": _short_name(self.name), "branch": visible_excerpt(self.branch, 255)}
        return {**names, "commit": self.commit, "failed_jobs": jobs}


class RepositoryEvent(Event, frozen=True):
    # The same each time that the event is read, and unique across repositories.
    key: str
    # One of GitHub's trigger ids, such as "issue_opened".
    event: str
    repository: str
    at: AwareDatetime
    actor: OutsideText

    # The issue or pull request, as it stood when the event was read. 0 for a workflow that has neither.
    number: int
    author: OutsideText = ""
    labels: tuple[OutsideText, ...] = ()
    assignees: tuple[OutsideText, ...] = ()
    is_open: bool = True
    is_draft: bool = False
    is_merged: bool = False

    # Only some events have these. `comment` also holds a review's text.
    comment: OutsideText = ""
    comment_type: str = ""
    review_state: str = ""
    label_added: OutsideText = ""
    assignee_added: OutsideText = ""
    workflow: FailedWorkflow | None = None
    # The other workflows that failed on its commit, where one run is to fix them all.
    also_failed: tuple[FailedWorkflow, ...] = ()

    @property
    def workflows(self) -> tuple[FailedWorkflow, ...]:
        return (self.workflow, *self.also_failed) if self.workflow else ()

    def is_of_one_commit_with(self, other: Self) -> bool:
        ours, theirs = self.workflow, other.workflow
        return bool(ours and theirs and (ours.branch, ours.commit) == (theirs.branch, theirs.commit))

    @property
    def is_pull_request(self) -> bool:
        return self.event.startswith("pull_request_")

    @property
    def is_issue(self) -> bool:
        return not (self.is_pull_request or self.workflow)

    def masked(self, mask: Mask) -> Self:
        """Returns the event with no secret in its prose or its logs."""
        facts = self.model_dump()
        for part in (facts, *(facts["workflow"]["jobs"] if self.workflow else ())):
            part |= {
                name: mask.apply(part[name]) for name in part.keys() & {"title", "body", "comment", "log"}
            }
        return self.model_validate(facts)

    def link_from(self, repository: str) -> str:
        """Returns the line by which a pull request in that repository refers to the event."""
        if self.workflow:
            return f"Answers the failed workflow run {self.url}"
        where = "" if repository.lower() == self.repository.lower() else self.repository
        # "Closes" is what makes GitHub link the two.
        return f"{'Refers to' if self.is_pull_request else 'Closes'} {where}#{self.number}."

    def in_words(self) -> str:
        if self.workflow:
            names = listed(dict.fromkeys(_short_name(each.name) for each in self.workflows))
            return f"{names} failed on {_short_name(self.workflow.branch)}"
        return f"{self.event.replace('_', ' ').capitalize()}: {self.repository}#{self.number}"

    def short_name(self) -> str:
        return self.workflow.commit[:7] if self.workflow else f"#{self.number}"

    def as_untrusted_block(self) -> str:
        facts = {
            "event": self.event,
            "repository": self.repository,
            "number": self.number,
            "url": visible_excerpt(self.url, 500),
            "actor": _short_name(self.actor),
            "author": _short_name(self.author),
            "labels": [_short_name(label) for label in self.labels[:SHOWN_NAMES]],
            "assignees": [_short_name(login) for login in self.assignees[:SHOWN_NAMES]],
            "label_added": _short_name(self.label_added),
            "assignee_added": _short_name(self.assignee_added),
            "review_state": self.review_state,
            "title": visible_excerpt(self.title, 500),
            "body": visible_excerpt(self.body, SHOWN_CHARACTERS),
            "comment": visible_excerpt(self.comment, SHOWN_CHARACTERS),
            **(self.workflow.facts() if self.workflow else {}),
            "also_failed": [each.facts() for each in self.also_failed[:SHOWN_WORKFLOWS]],
        }
        return untrusted_block("GitHub event", facts)


def _short_name(name: str) -> str:
    return visible_excerpt(name, SHOWN_NAME_CHARACTERS)
