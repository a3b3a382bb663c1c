import logging
import os
import shutil
from pathlib import Path

log = logging.getLogger(__name__)


def remove_folder(folder: Path) -> None:
    """Remove one of Dawnrun's own folders, as far as that can be done."""
    if not folder.exists():
        return
    try:
        # Some tools, Go among them, leave folders that even their owner cannot empty.
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(folder)
    except OSError as error:
        log.warning("%s could not be removed: %s. Delete it by hand.", folder, error)
