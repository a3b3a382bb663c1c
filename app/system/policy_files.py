"""Reads policy.toml from the machine-wide configuration folder and from the data folder."""

from pathlib import Path

import platformdirs

from app.core.limits import BODY_BYTES
from app.core.permissions.policy import Policy
from app.core.problems import Invalid

POLICY_FILE = "policy.toml"


def load_policy(home: Path) -> Policy:
    machine_wide = _read(platformdirs.site_config_path("dawnrun") / POLICY_FILE)
    return machine_wide.tightened_by(_read(home / POLICY_FILE))


def _read(path: Path) -> Policy:
    try:
        if path.stat().st_size > BODY_BYTES:
            raise Invalid("It is larger than 1 MiB. Shorten it.")
        return Policy.parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        if not path.is_symlink():
            return Policy()
        cause = "It is a link to a file that is missing. Restore that file, or remove the link."
    except OSError as error:
        cause = f"{error.strerror}. Make it a file that this user may read."
    except UnicodeDecodeError:
        cause = "It is not UTF-8 text. Save it as UTF-8."
    except Invalid as mistake:
        cause = str(mistake)
    raise Invalid(f"The policy {path} can't be read, so no run starts. {cause}")
