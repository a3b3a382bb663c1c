"""The folders that programs on PATH need, which stay readable where a strict sandbox hides the rest."""

import os
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import app
from app.system.sandbox.variables import allowed_variables, names_a_tool_file
from app.system.settings import without_settings

# In the home folder: what version managers keep behind the shims that they put on PATH.
VERSION_MANAGERS = (
    ".asdf",
    ".tool-versions",
    ".goenv",
    ".jenv",
    ".local/share/fnm",
    ".local/share/mise",
    ".nodenv",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".rvm",
    ".sdkman",
    ".volta",
    "Library/Application Support/fnm",
)
# Only these, because many tools keep a token beside their `bin`.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta", "ssl")
# Files that mark a folder as a whole Go, Java or Maven installation.
_WHOLE_INSTALLATION = ("pkg/tool", "lib/modules", "bin/m2.conf")
# Homebrew's programs load libraries and certificates from these, in a prefix that has the first.
_HOMEBREW = ("Cellar", "opt", "etc/ca-certificates", "etc/openssl*/cert*", "etc/openssl*/openssl.cnf")
# Stand-ins for programs of macOS that fail in the sandbox.
MACOS_PROGRAMS = Path(__file__).with_name("macos")


def inherited_environment(*, sandboxed: bool) -> dict[str, str]:
    """Returns what a run's processes get of the server's environment."""
    environment = without_settings(os.environ)
    if not sandboxed:
        return environment
    # In another home folder, uv finds the Pythons that it has installed only along PATH.
    path = [*environment.get("PATH", os.defpath).split(os.pathsep), *map(str, uv_pythons())]
    if sys.platform == "darwin":
        path.insert(path.index("/usr/bin") if "/usr/bin" in path else len(path), str(MACOS_PROGRAMS))
        # The Keychain, where programs would otherwise find the root certificates, is closed.
        environment.setdefault("SSL_CERT_FILE", "/private/etc/ssl/cert.pem")
    return allowed_variables(environment) | {"PATH": os.pathsep.join(path)}


def toolchain_paths(environment: Mapping[str, str]) -> list[Path]:
    folders = [Path(each) for each in environment.get("PATH", "").split(os.pathsep) if each.startswith("/")]
    found = [*version_managers(), *_dawnruns_own(), *(each.parent for each in uv_pythons())]
    for folder in folders:
        with suppress(OSError):
            found += _behind(folder, folder.stat().st_mtime_ns)
    for name, value in environment.items():
        if names_a_tool_file(name):
            found += (Path(each) for each in value.split(os.pathsep) if each.startswith("/"))
    return found


def version_managers() -> list[Path]:
    return [path for name in VERSION_MANAGERS if (path := Path.home() / name).exists()]


def uv_pythons() -> list[Path]:
    """Returns the `bin` of each Python that uv has installed for the user, newest first."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    folder = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or Path(data, "uv/python"))
    return sorted(folder.glob("*/bin"), key=lambda path: (len(str(path)), path), reverse=True)


def installation_of(program: Path) -> list[Path]:
    """Returns the program, and what it loads from around itself."""
    real = Path(os.path.realpath(program))
    if "node_modules" in real.parts:
        return [program, Path(*real.parts[: real.parts.index("node_modules") + 1])]
    return [program, *(_around(real.parent) if real.parent.name == "bin" else ())]


def named_by(command: Iterable[str]) -> list[Path]:
    """Returns the installations of the files that a command line names."""
    files = (Path(word) for word in command if word.startswith("/") and os.path.isfile(word))  # noqa: PTH113 (any length)
    return [path for file in files for path in installation_of(file)]


@lru_cache(maxsize=128)
def _behind(folder: Path, modified: int) -> tuple[Path, ...]:
    found = [folder, *_around(Path(os.path.realpath(folder)))]
    # The system's folders hold thousands of links, and none that leads to a hidden place.
    if os.path.realpath(folder) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
        with os.scandir(folder) as entries:
            links = [Path(entry.path) for entry in entries if entry.is_symlink() and entry.is_file()]
        found += (path for link in links if os.access(link, os.X_OK) for path in installation_of(link))
    return tuple(dict.fromkeys(found))


def _around(folder: Path) -> Iterator[Path]:
    yield folder
    prefix = folder.parent
    if folder.name == ".bin" and prefix.name == "node_modules":
        yield prefix
    if folder.name != "bin" or prefix == Path.home().resolve():
        return
    if any((prefix / marker).exists() for marker in _WHOLE_INSTALLATION):
        yield prefix
    if (prefix / _HOMEBREW[0]).is_dir():
        yield from (path for pattern in _HOMEBREW for path in prefix.glob(pattern))
    beside = _BESIDE_BIN if prefix.name == ".local" else (*_BESIDE_BIN, "share")
    yield from (prefix / name for name in beside if (prefix / name).exists())
    if (prefix / "pyvenv.cfg").exists() and (python := folder / "python").is_symlink():
        yield python
        if (base := python.resolve().parent) != folder:
            yield from _around(base)


def _dawnruns_own() -> list[Path]:
    """Returns Dawnrun's Python and packages, which the built-in agent and the run's own tools need."""
    packages = [*site.getsitepackages(), *filter(sys.path.__contains__, [site.getusersitepackages()])]
    python = Path(sys.executable)
    return [
        Path(app.__file__).parent,
        *map(Path, packages),
        *_around(python.parent),
        *installation_of(python),
        *_around(Path(sys.base_prefix, "bin")),
    ]
