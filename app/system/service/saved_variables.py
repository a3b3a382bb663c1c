"""The installing terminal's variables that a service needs. Other users can read a service's own file."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from app.core.problems import Invalid
from app.system.data_folder import write_private
from app.system.sandbox.variables import matching, names_a_tool_file

FILE_NAME = "service-variables.json"
# Set by the service's own file, so that a server in a terminal keeps that terminal's variables.
FILE_VARIABLE = "DAWNRUN_VARIABLES_FILE"
_NEEDED = re.compile(
    r"(?i:(https?|all|no)_proxy)|LANG|LC_\w+|(ANTHROPIC|OPENAI|GEMINI|OPENCODE|OPENROUTER)_\w+"
    r"|CLAUDE_(CONFIG_DIR|CODE_OAUTH_TOKEN|CODE_USE_\w+)|CODEX_(HOME|API_KEY)"
    r"|COPILOT_(HOME|MODEL|OFFLINE|GITHUB_TOKEN|GH_HOST|PROVIDER_\w+)|GOOGLE_(\w*API_KEY|CLOUD_\w+|GEMINI_BASE_URL)"
    r"|(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GH_HOST"
)
# These belong to whichever project the terminal was last used for.
_LEFT_OUT = ("VIRTUAL_ENV", "CONDA_PREFIX")


def save(home: Path, *, also: Iterable[str] = ()) -> None:
    """Stores keys, and proxy, certificate and toolchain settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if (_NEEDED.fullmatch(name) or names_a_tool_file(name)) and name not in _LEFT_OUT
    } | matching(os.environ, also)
    write_private(home / FILE_NAME, json.dumps(kept, indent=2, sort_keys=True))


def load() -> None:
    """In a service, adds the stored variables to this process's environment."""
    if not (file := os.environ.pop(FILE_VARIABLE, None)):
        return
    try:
        with suppress(FileNotFoundError):
            os.environ.update(json.loads(Path(file).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise Invalid(f"{file} cannot be read: {error}. Run `dawnrun service install` again.") from None
