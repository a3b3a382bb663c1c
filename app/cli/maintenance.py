"""`dawnrun doctor` and `backup`. Both work with or without a running server."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import AsJson, Exit, answer, table


def doctor(as_json: AsJson = False) -> None:
    """Check this machine, and give the fix for whatever is wrong. Changes nothing."""
    from app.maintenance.doctor import Health, examine

    checks = examine()
    rows = [(check.health, check.subject, check.message) for check in checks]
    answer([check._asdict() for check in checks], table(rows), as_json=as_json)
    if any(check.health is Health.PROBLEM for check in checks):
        raise typer.Exit(Exit.FAILED)


def backup(
    file: Annotated[Path, typer.Argument(readable=False, help="The copy. It must not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Write a consistent copy of the database, also while Dawnrun runs."""
    from app.context import Context
    from app.maintenance.backup import back_up
    from app.store.unmigrated import open_without_migrating
    from app.system.clock import Clock
    from app.system.settings import load_settings

    settings, file = load_settings(), file.absolute()
    with closing(open_without_migrating(settings)) as db:
        back_up(Context(settings, db, Clock()), file)
    answer({"file": str(file)}, f"Wrote {file}.", as_json=as_json)
