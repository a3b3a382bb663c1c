"""What a sandboxed process may do with each path, and the places that are hidden from every run."""

import os
import pwd
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

import psutil

# Other users' homes, other disks, and the sockets of this machine's services.
PRIVATE_PLACES = ("/home", "/root", "/Users", "/mnt", "/media", "/Volumes", "/run", "/var/run")
# NixOS keeps the system's programs here.
SYSTEM_IN_PRIVATE_PLACES = (Path("/run/current-system"),)


class Access(Enum):
    WRITE = auto()
    READ = auto()
    NONE = auto()
    # Hidden, with an empty folder in its place that can be written.
    EMPTY = auto()


# A folder comes before all that it contains, and in both sandboxes a later rule overrides.
Rules = dict[Path, Access]


def real_rules(groups: Mapping[Access, Iterable[Path]]) -> Rules:
    """Returns rules for the real paths, shallowest first. Of two for one path, the later holds."""
    rules = {Path(os.path.realpath(path)): access for access, paths in groups.items() for path in set(paths)}
    return dict(sorted(rules.items()))


def movable_parents(rules: Rules) -> list[Path]:
    """Returns the writable folders above a protected path. Renaming one would free it of its rule."""
    parents = {up for path, access in rules.items() if access is not Access.WRITE for up in path.parents}
    return sorted(parent for parent in parents if parent.name and access_to(parent, rules) is Access.WRITE)


def access_to(path: Path, rules: Rules) -> Access:
    return next((rules[nearest] for nearest in (path, *path.parents) if nearest in rules), Access.READ)


def is_hidden(path: Path, rules: Rules) -> bool:
    return access_to(path, rules) in (Access.NONE, Access.EMPTY)


def private_places() -> list[Path]:
    homes = [Path.home()]
    with suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    # An account without a home folder often has / in its place.
    return [path for path in (*homes, *map(Path, PRIVATE_PLACES)) if path.name]


def temporary_space() -> list[Path]:
    return [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir())]


def listening_ports() -> set[int]:
    # macOS lists them only for root.
    with suppress(psutil.AccessDenied):
        connections = psutil.net_connections("tcp")
        return {each.laddr.port for each in connections if each.laddr and each.status == psutil.CONN_LISTEN}
    return set()


def service_sockets() -> Iterator[Path]:
    """Yields the Unix sockets of services, since a read-only mount does not stop a connection to one."""
    # These can run commands outside the sandbox, and may start to listen at any time.
    yield Path(f"/run/user/{os.getuid()}")
    if (runtime := Path(os.environ.get("XDG_RUNTIME_DIR", ""))).is_absolute():
        yield runtime
    if (docker := os.environ.get("DOCKER_HOST", "")).startswith("unix:///"):
        yield Path(docker.removeprefix("unix://"))
    with suppress(OSError):
        lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
        names = {line.split(maxsplit=7)[-1] for line in lines}
        yield from (Path(name) for name in names if name.startswith("/"))
