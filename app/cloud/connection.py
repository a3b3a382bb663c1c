"""Connects Dawnrun to GitHub, and tells which account it acts as and what that may use."""

from pydantic import SecretStr

from app.context import Context
from app.core.github.account import Account, TokenSource
from app.core.problems import Conflict, Invalid, Problem, Unavailable
from app.github import repositories
from app.github.client import connect, connect_signed_in
from app.github.errors import SignedOut
from app.store.signals import GITHUB_TASKS, PREFERENCES
from app.system.settings import Settings, save_settings, set_by_environment


def account(ctx: Context) -> Account:
    """Returns the account that the token belongs to, or why GitHub does not say."""
    try:
        login = _login(ctx.settings)
    except Problem as problem:
        return Account(ctx.settings.github_url, _source(ctx.settings), problem=str(problem))
    return Account(ctx.settings.github_url, _source(ctx.settings) if login else None, login)


def save(ctx: Context, *, token: str, url: str = "") -> None:
    """Saves a token and an address if GitHub accepts them. With no token, the saved one or gh's is used."""
    old = ctx.settings
    token, url = token.strip(), url.strip().rstrip("/") or old.github_url
    changes = {"github_token": token} if token else {}
    if url != old.github_url:
        changes["github_url"] = url
        if old.github_token and not token:
            raise Invalid("The saved token is for the old address. Give one for the new.", field="token")
    _require_not_set_by_environment(*changes)
    wanted = old.model_copy(
        update={"github_url": url, "github_token": SecretStr(token) if token else old.github_token}
    )
    _require_working(wanted)
    _save(ctx, changes)


def forget_token(ctx: Context) -> None:
    _require_not_set_by_environment("github_token")
    _save(ctx, {"github_token": ""})


def my_repositories(ctx: Context) -> list[repositories.RepositoryInfo]:
    with connect_signed_in(ctx.settings) as github:
        return repositories.list_repositories(github)


def catalog_of(ctx: Context, repository: str) -> repositories.Catalog:
    with connect_signed_in(ctx.settings) as github:
        return repositories.catalog_of(github, repository)


def _login(settings: Settings) -> str | None:
    with connect(settings) as github:
        return github.get(str, "/user", under="login") if github.signed_in else None


def _source(settings: Settings) -> TokenSource:
    if set_by_environment("github_token"):
        return "environment"
    return "settings" if settings.github_token else "gh"


def _require_working(settings: Settings) -> None:
    try:
        login = _login(settings)
    except SignedOut:
        raise Invalid(
            "GitHub does not accept this token. Check that it is whole and has not expired.", field="token"
        ) from None
    except Unavailable:
        raise
    except Problem as problem:
        raise Invalid(f"This address does not answer as GitHub's API. {problem}", field="url") from None
    if not login:
        raise Invalid("Paste a token, or run `gh auth login` first.", field="token")


def _require_not_set_by_environment(*names: str) -> None:
    for name in filter(set_by_environment, names):
        raise Conflict(f"DAWNRUN_{name.upper()} is set, and wins over what is saved here. Change it there.")


def _save(ctx: Context, changes: dict[str, str]) -> None:
    saved = save_settings(ctx.settings.home, changes)
    ctx.settings = ctx.settings.model_copy(update={name: getattr(saved, name) for name in changes})
    # Wakes the polls, which may have been waiting for a token.
    ctx.db.signals.send({PREFERENCES, GITHUB_TASKS})
