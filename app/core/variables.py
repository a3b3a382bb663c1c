"""The names that an automation may give its environment variables and secrets."""

import re
from typing import Annotated

from pydantic import AfterValidator


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise ValueError(
            "A variable's name has up to 100 letters, digits and underscores, and starts with no digit. "
            "Write one such as API_TOKEN."
        )
    if name.upper().startswith("DAWNRUN_"):
        raise ValueError("Names that start with DAWNRUN_ are Dawnrun's own. Choose another.")
    return name


VariableName = Annotated[str, AfterValidator(variable_name)]
