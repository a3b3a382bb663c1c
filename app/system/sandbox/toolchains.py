"""The variables that pass into the sandbox, and the folders that the programs on PATH need there."""

import os
import re
import shlex
import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

import app
from app.system.git import without_credentials
from app.system.settings import without_settings

_GENERAL = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|COLORTERM|NO_COLOR|CI|USER|LOGNAME|SHELL|MAKEFLAGS|SOURCE_DATE_EPOCH"
    r"|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)"
)
_CERTIFICATES = re.compile(
    r"(NIX_)?SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA)"
    r"|GIT_SSL_CA(INFO|PATH)|GRPC_DEFAULT_SSL_ROOTS_FILE_PATH|HTTPLIB2_CA_CERTS|DENO_(CERT|TLS_CA_STORE)"
    r"|CODEX_CA_CERTIFICATE"
)
_TOOLCHAINS = re.compile(
    r"CC|CXX|(C|CXX|CPP|LD|RUST)FLAGS|(LD_)?LIBRARY_PATH|CPATH|PKG_CONFIG_PATH|SDKROOT|DEVELOPER_DIR"
    r"|(JAVA|MAVEN|ANDROID|RUSTUP|VOLTA)_HOME|(GO|DOTNET_|PYENV_|RBENV_|NODENV_)ROOT|(NVM|FNM|SDKMAN|ASDF)_DIR"
    r"|(ASDF|MISE)_DATA_DIR|(PYENV|RBENV|NODENV|ASDF_\w+|MISE_\w+)_VERSION|RUSTUP_TOOLCHAIN"
    r"|VIRTUAL_ENV|CONDA_PREFIX|LOCALE_ARCHIVE"
)
_PACKAGE_MANAGERS = re.compile(
    r"(?i:p?npm_config_\w+)|(PIP|UV|POETRY|PDM|YARN|COREPACK|BUN_CONFIG|CARGO|CGO)_\w+"
    r"|GO(PROXY|SUMDB|PRIVATE|NOPROXY|NOSUMDB|INSECURE|FLAGS|TOOLCHAIN|EXPERIMENT|OS|ARCH)"
)
# Credentials stay out. Folders and proxies would be out of reach, and the sandbox has its own.
_NOT_A_PLAIN_SETTING = re.compile(
    r"(?i)auth|token|passw|secret|credential|otp|(^|_)key($|_)|(?<!go)(?<!gono)proxy"
    r"|cache(_?dir|_folder)?$|_(dir|home|folder|prefix|path|file|environment)$|(user|global)config$"
)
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
# These hold thousands of links, and none that leads to a hidden place.
_SYSTEM_PROGRAMS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
# Stand-ins for programs of macOS that fail in the sandbox.
MACOS_PROGRAMS = Path(__file__).with_name("macos")


def is_package_setting(name: str) -> bool:
    return bool(_PACKAGE_MANAGERS.fullmatch(name)) and (
        name.endswith("_CA_FILE_PATH") or not _NOT_A_PLAIN_SETTING.search(name)
    )


def names_a_tool_file(name: str) -> bool:
    """Returns whether the variable may give the path of a certificate, a toolchain or a package source."""
    return bool(_CERTIFICATES.fullmatch(name) or _TOOLCHAINS.fullmatch(name)) or is_package_setting(name)


def allowed_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: without_credentials(value)
        for name, value in environment.items()
        if _GENERAL.fullmatch(name) or names_a_tool_file(name)
    }


def matching(environment: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    patterns = tuple(patterns)
    return {name: value for name, value in environment.items() if any(fnmatchcase(name, p) for p in patterns)}


def sandbox_variables(*, home: str, temporary: str, proxy_port: int) -> dict[str, str]:
    """Points every tool at the sandbox's own home folder and proxy."""
    proxy, direct = f"http://127.0.0.1:{proxy_port}", "localhost,127.0.0.1,::1,0.0.0.0"
    # Java takes its folders and its proxy from none of the usual variables.
    java = {
        "user.home": home,
        "java.io.tmpdir": temporary,
        "aether.connector.http.useSystemProperties": "true",
    }
    for kind in ("http", "https"):
        java |= {f"{kind}.proxyHost": "127.0.0.1", f"{kind}.proxyPort": str(proxy_port)}
    if sys.platform == "darwin":
        # Java would connect to 127.0.0.1 in its IPv6 form, which no rule of sandbox-exec can name.
        java["java.net.preferIPv4Stack"] = "true"
    proxies = (
        "http_proxy",
        "https_proxy",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "YARN_HTTP_PROXY",
        "YARN_HTTPS_PROXY",
    )
    return {
        "HOME": home,
        "TMPDIR": temporary,
        # On macOS, Claude ignores TMPDIR.
        "CLAUDE_CODE_TMPDIR": temporary,
        # For zsh's here-documents.
        "TMPPREFIX": f"{temporary}/zsh",
        # Apple's `git` and `make` note here which program to run, so the user's own file must stay closed.
        **({"xcrun_db": f"{temporary}/xcrun_db"} if sys.platform == "darwin" else {}),
        **dict.fromkeys(proxies, proxy),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
        "JAVA_TOOL_OPTIONS": shlex.join(f"-D{name}={value}" for name, value in java.items()),
        "GRADLE_USER_HOME": f"{home}/.gradle",
        # For root, Yarn would keep its cache outside the home folder.
        "XDG_CACHE_HOME": f"{home}/.cache",
        "NODE_USE_ENV_PROXY": "1",
        # mise trusts a project by its path, which is new for each worktree. The sandbox holds what it runs.
        "MISE_TRUSTED_CONFIG_PATHS": "/",
        # A hard link would let an edit in the worktree change the cache.
        "UV_LINK_MODE": "copy",
        # Otherwise each worktree leaves an environment in the cache.
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    }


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
    if os.path.realpath(folder) not in _SYSTEM_PROGRAMS:
        with os.scandir(folder) as entries:
            links = [Path(entry.path) for entry in entries if entry.is_symlink() and entry.is_file()]
        links = [link for link in links if str(link.readlink().parent) not in _SYSTEM_PROGRAMS]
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
