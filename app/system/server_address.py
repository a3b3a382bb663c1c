"""Whether a server is running with a data folder, and where."""

from app.core.problems import Unavailable
from app.system.data_folder import DataFolder


class NoServer(Unavailable):
    pass


def running_at(folder: DataFolder) -> str | None:
    """A crash leaves the address behind, and another program may have the port by now. The lock tells."""
    from filelock import FileLock, Timeout

    try:
        address = folder.server_address.read_text().strip()
        with FileLock(folder.locks / "server", blocking=False):
            return None
    except Timeout:
        return address
    except OSError:
        return None
