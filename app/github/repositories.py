"""Reads which repositories can hold cloud automations, and who may write to them."""

import logging
from typing import NamedTuple
from urllib.parse import quote

from pydantic import Field

from app.core.problems import Invalid, NotFound, Problem
from app.github.automations import repositories_in_use
from app.github.client import GitHub
from app.github.errors import SIGN_IN, Refused
from app.github.replies import Link, Reply, User

log = logging.getLogger(__name__)


class _Permissions(Reply):
    push: bool = False


class RepositoryInfo(Reply):
    full_name: str
    html_url: Link = ""
    default_branch: str = ""
    # Internal repositories count as private.
    private: bool
    archived: bool = False
    permissions: _Permissions = _Permissions()

    @property
    def why_ineligible(self) -> str | None:
        """Returns why it can't hold cloud automations, as far as its listing shows."""
        if not self.private:
            return "It is public, and the cloud needs a private or internal repository. Run locally instead."
        if self.archived:
            return "It is archived. Unarchive it on GitHub."
        if not self.permissions.push:
            return "You don't have write access to it. Ask one of its administrators."
        return None


class CloudSettings(Reply):
    """A repository's cloud settings. None means unknown: GitHub may show them to administrators only."""

    automations_enabled: bool | None = Field(None, alias="is_automations_enabled")
    writers_only: bool | None = Field(None, alias="require_write_access_for_automation_triggers")


class _Access(Reply):
    permission: str


class ConnectionCheck(NamedTuple):
    ok: bool
    message: str


def list_repositories(github: GitHub) -> list[RepositoryInfo]:
    """Returns the user's repositories, eligible or not, the most recently pushed first."""
    return list(github.each(RepositoryInfo, "/user/repos", {"sort": "pushed"}))


def get_repository(github: GitHub, repository: str) -> RepositoryInfo:
    return github.get(RepositoryInfo, f"/repos/{repository}")


def cloud_settings(github: GitHub, repository: str) -> CloudSettings:
    try:
        return github.get(CloudSettings, f"/repos/{repository}/copilot/cloud-agent/configuration")
    except Problem:
        return CloudSettings()


def why_ineligible(github: GitHub, repository: str) -> str | None:
    if reason := get_repository(github, repository).why_ineligible:
        return reason
    if cloud_settings(github, repository).automations_enabled is False:
        return "Its settings turn automations off. Ask one of its administrators to allow them."
    return None


def require_eligible(github: GitHub, repository: str) -> None:
    if why := why_ineligible(github, repository):
        raise Invalid(f"{repository} cannot hold cloud automations. {why}", field="cloud.repository")


def can_write(github: GitHub, repository: str, login: str) -> bool:
    """Returns whether the user has write access, and False if GitHub refuses to say.

    An outage or a missing token raises, so that the caller can ask again.
    """
    path = f"/repos/{repository}/collaborators/{quote(login, safe='')}/permission"
    try:
        return bool(login) and github.get(_Access, path).permission in ("admin", "write")
    except (Refused, NotFound) as refusal:
        log.warning("Can't tell whether %s may write to %s, so no run starts. %s", login, repository, refusal)
        return False


def why_writers_are_unknown(github: GitHub, repository: str) -> str | None:
    """Returns a warning if write access can't be looked up, which GitHub allows only to those who have it."""
    if github.signed_in and get_repository(github, repository).permissions.push:
        return None
    fix = "Ask for write access" if github.signed_in else SIGN_IN.removesuffix(".")
    return (
        f"No event will start a run: without write access to {repository}, Dawnrun can't look up who has it. "
        f"{fix}, or include activity from users without write access."
    )


def check_connection(github: GitHub) -> list[ConnectionCheck]:
    """Checks the token and the access to cloud automations. It only reads, and never raises."""
    if not github.signed_in:
        return [
            ConnectionCheck(False, f"There is no token, so only public repositories can be read. {SIGN_IN}")
        ]
    checks = []
    try:
        checks.append(
            ConnectionCheck(True, f"Signed in to {github.web_url} as {github.get(User, '/user').login}.")
        )
        repositories_in_use(github)
        checks.append(ConnectionCheck(True, "Cloud automations can be listed."))
    except Problem as problem:
        checks.append(ConnectionCheck(False, str(problem)))
    return checks
