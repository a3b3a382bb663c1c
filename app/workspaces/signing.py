"""Finds out whether git can sign a commit with nobody there."""

from contextlib import suppress
from dataclasses import replace

from app.system.cancellation import give_up_after
from app.workspaces.repository import Repository
from app.workspaces.trees import scratch_objects

SIGNING_SECONDS = 3.0


def signs_commits(repository: Repository) -> bool:
    return replace(repository.git, settings=()).ask("config", "--type=bool", "commit.gpgSign") == "true"


def can_sign(repository: Repository) -> bool:
    with suppress(TimeoutError), give_up_after(SIGNING_SECONDS), scratch_objects(repository) as git:
        return git.ask("commit-tree", "--gpg-sign", "-m", "Trial", git("mktree")) is not None
    return False
