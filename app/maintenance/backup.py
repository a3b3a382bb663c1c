"""Writes a copy of the database."""

import os
from pathlib import Path

from app.context import Context
from app.core.problems import Invalid


def back_up(ctx: Context, target: Path) -> None:
    if os.path.lexists(target):
        raise Invalid(f"{target} exists, and is never overwritten. Choose another name.")
    try:
        target.touch(mode=0o600)
    except OSError as error:
        raise Invalid(f"{target} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        ctx.db.back_up(target)
    except BaseException:
        target.unlink()
        raise
