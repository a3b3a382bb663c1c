"""Finds the registries that the user's package managers use, by asking them and reading their settings."""

import json
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import urljoin

from app.core.limits import MIB
from app.core.permissions.network import Destination
from app.system.sandbox import private_home
from app.system.sandbox.toolchains import is_package_setting
from app.system.user_programs import output_of

KEPT_SECONDS = 3600
ASK_SECONDS = 15
URL = r"https?://[^\s\"'<>,|)\]]+"
_NAMES_A_REGISTRY = re.compile(r"(?i)registry|registries|index|find.links|goproxy|\burl\b|^\s*https?:")
_PYTHON_DEFAULT = rf"(?s)--(?:index-url|default-index) <.{{0,300}}?default:?\s+<?({URL})"
# A command, and where its output has the addresses.
_PYTHON_QUESTIONS = (
    ("pip install --help", _PYTHON_DEFAULT),
    ("pip3 install --help", _PYTHON_DEFAULT),
    ("pip config list", rf"(?:index-url='|\s)({URL})"),
    ("uv help pip install", _PYTHON_DEFAULT),
)
_OTHER_QUESTIONS = (
    ("npm config get registry", f"({URL})"),
    ("pnpm config get registry", f"({URL})"),
    ("yarn config get registry", f"({URL})"),
    ("go env GOPROXY", f"({URL})"),
    ("go env GOSUMDB", r"(?m)^([\w-]+\.[\w.-]+)"),
)
_QUIET = {
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "COLUMNS": "500",
    "NO_COLOR": "1",
    "npm_config_update_notifier": "false",
}
_asking = threading.Lock()


def configured() -> tuple[str, ...]:
    """Returns each `host:port` in the user's variables and settings files. It starts no program."""
    return _hosts(_configured_urls())


def is_registry(destination: Destination) -> bool:
    """Returns whether it is a registry, by the settings, then the tools, and last the registries."""
    if destination.is_named_in(configured()):
        return True
    if destination.is_loopback:
        return False
    # The key makes a change of the environment count at once, and any other within the hour.
    key = (frozenset(os.environ.items()), time.monotonic() // KEPT_SECONDS)
    with _asking:
        python, others = _ask_tools(key)
        if destination.is_named_in(_hosts((*python, *others))):
            return True
        indexes = {*python, *(url for url in _configured_urls() if re.search(r"simple/?$", url))}
        for index in sorted(indexes):
            with suppress(OSError):
                if destination.is_named_in(_download_hosts(index, key)):
                    return True
    return False


def _configured_urls() -> Iterator[str]:
    lines = [f"{name}={value}" for name, value in os.environ.items() if is_package_setting(name)]
    lines += [line for text in private_home.users_settings() for line in text.splitlines()]
    for line in lines:
        if _NAMES_A_REGISTRY.search(line) and not re.match(r"(?i)\s*[#;]|.*(xmlns|publish)", line):
            yield from re.findall(URL, line)
    # Cargo cannot be asked, but it keeps a folder for each registry that it has used.
    cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for config in cargo.glob("registry/index/*/config.json"):
        with suppress(OSError, ValueError, KeyError):
            yield from (
                json.loads(config.read_text())["dl"],
                f"https://{config.parent.name.rpartition('-')[0]}",
            )


@lru_cache(maxsize=1)
def _ask_tools(key: object) -> tuple[list[str], list[str]]:
    with ThreadPoolExecutor(4) as pool:
        python, others = pool.map(_ask, _PYTHON_QUESTIONS), pool.map(_ask, _OTHER_QUESTIONS)
        return [url for urls in python for url in urls], [url for urls in others for url in urls]


def _ask(question: tuple[str, str]) -> list[str]:
    (name, *arguments), pattern = question[0].split(), question[1]
    if not (program := shutil.which(name)):
        return []
    # Not in the workspace: a repository's own settings must not open a host.
    said = output_of([program, *arguments], seconds=ASK_SECONDS, cwd=Path("/"), variables=_QUIET)
    return [found if "://" in found else f"https://{found}" for found in re.findall(pattern, said)]


@lru_cache(maxsize=16)
def _download_hosts(index: str, key: object) -> tuple[str, ...]:
    """Finds the hosts that a Python index serves its files from, by reading one project's links."""
    import httpx

    page = f"{index.rstrip('/')}/pip/"
    try:
        reply = httpx.get(page, headers={"Accept": "text/html"}, follow_redirects=True, timeout=5)
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:
        # Raised, so that an outage is not remembered.
        raise OSError(error) from None
    links = re.findall(r'href="([^"#]+\.(?:whl|tar\.gz))', reply.text[:MIB])
    return _hosts(urljoin(str(reply.url), link) for link in links)


def _hosts(urls: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, filter(None, map(Destination.of, urls)))))
