"""The environment variables that pass into a strict sandbox."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from app.system.git import without_credentials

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
