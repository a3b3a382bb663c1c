"""Finds the address of the server that is running with a data folder."""

from app.core.problems import Unavailable
from app.system.data_folder import DataFolder


class NoServer(Unavailable):
    pass


def running_at(folder: DataFolder) -> str | None:
    """Returns the running server's address, or None.

    It checks the server's lock, because a crash leaves the address file behind and another program may
    have the port by now.
    """
    from filelock import FileLock, Timeout

    try:
        address = folder.server_address.read_text().strip()
        with FileLock(folder.locks / "server", blocking=False):
            return None
    except Timeout:
        return address
    except OSError:
        return None
