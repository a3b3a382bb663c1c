"""Opens a run's sandbox as far as its agent needs: for its state, its sign-in and its model."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from app.agents.acp.profile import Account, Profile, StateFolder
from app.agents.runner import Launch
from app.core.permissions.network import Destination
from app.system.sandbox import toolchains
from app.system.sandbox.network.registries import URL
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.seatbelt import KEYCHAINS
from app.system.sandbox.sign_in import SignInCopy, kept_in_sync
from app.system.sandbox.variables import matching
from app.system.settings import without_settings
from app.system.untrusted_folder import UntrustedFolder

# In JSON, TOML and the environment alike: `baseURL`, `base_url`, `ANTHROPIC_BASE_URL`.
_BASE_URL = re.compile(rf"""(?i)(?:base_?url|model_url)["']?\s*[=:]\s*["']?({URL})""")
_KEY_VARIABLE = re.compile(r"""\benv_key\s*=\s*["'](\w+)|\{env:(\w+)\}""")


@contextmanager
def sandboxed_for(profile: Profile, launch: Launch, setup_folder: Path) -> Iterator[Launch]:
    """The launch, with the sandbox and the variables that only the agent gets."""
    if launch.sandbox is None:
        yield launch
        return
    account = profile.account(launch)
    launch.mask(account.secrets.values())
    sandbox = replace(
        launch.sandbox,
        writable=(*launch.sandbox.writable, launch.state),
        read_only=(*launch.sandbox.read_only, setup_folder),
    )
    launch = replace(launch, environment={**launch.environment, **account.secrets})
    settings = _settings_text(profile)
    # The variables that move its folders would lead it back to the user's.
    moving = {state.variable for state in profile.state_folders}
    names = (*account.variables, *filter(None, (n for both in _KEY_VARIABLE.findall(settings) for n in both)))
    passed = {
        n: value for n, value in matching(without_settings(os.environ), names).items() if n not in moving
    }
    environment = {**passed, **launch.environment}
    network = replace(
        sandbox.network,
        model_hosts=(*account.hosts, *_base_url_hosts(settings, environment)),
        optional_hosts=account.telemetry_hosts,
    )
    shown = [*sandbox.shown, *toolchains.named_by(profile.command)]
    copies: list[SignInCopy] = []
    for state in profile.state_folders:
        shown += _furnish(state, launch.state, sandbox.home)
        copies += _sign_in_copies(state, launch.state, sandbox.home)
    sandbox = replace(sandbox, network=network, shown=tuple(shown))
    with kept_in_sync(copies, mask=launch.mask):
        yield replace(launch, environment=environment, sandbox=_with_keychain(sandbox, account))


def _with_keychain(sandbox: Sandbox, account: Account) -> Sandbox:
    if sys.platform != "darwin" or account.keychain is None:
        return sandbox
    keychains = Path.home() / KEYCHAINS
    UntrustedFolder(sandbox.home).link(KEYCHAINS, keychains)
    if account.keychain == "write":
        return replace(sandbox, writable=(*sandbox.writable, keychains))
    return replace(sandbox, read_only=(*sandbox.read_only, keychains))


def _furnish(state: StateFolder, kept_in: Path, home: Path) -> list[Path]:
    """Gives the agent a folder of the run's own, with links to the user's settings. Returns those."""
    own, users, linked = UntrustedFolder(kept_in), state.locate(os.environ), []
    own.make_folder(state.path)
    UntrustedFolder(home).link(state.path, kept_in / state.path)
    for name in state.settings:
        # Also takes away any settings that an earlier turn left for this one.
        own.remove(f"{state.path}/{name}")
        if users and (users / name).exists():
            own.link(f"{state.path}/{name}", users / name)
            linked.append(users / name)
    return linked


def _sign_in_copies(state: StateFolder, kept_in: Path, home: Path) -> Iterator[SignInCopy]:
    if users := state.locate(os.environ):
        for name in state.sign_in:
            yield SignInCopy(users / name, UntrustedFolder(kept_in), f"{state.path}/{name}")
        for name, keys in state.account_files.items():
            folder = users if os.environ.get(state.variable or "") else Path.home()
            yield SignInCopy(folder / name, UntrustedFolder(home), name, only=keys)


def _settings_text(profile: Profile) -> str:
    texts = []
    for state in profile.state_folders:
        folder = state.locate(os.environ)
        for name in state.settings:
            if folder and name.endswith((".json", ".jsonc", ".toml")):
                with suppress(OSError):
                    texts.append((folder / name).read_text(errors="replace"))
    return re.sub(r"(?m)^\s*(#|//).*", "", "\n".join(texts))


def _base_url_hosts(settings: str, environment: Mapping[str, str]) -> Iterator[str]:
    text = "\n".join([settings, *(f"{name}={value}" for name, value in environment.items())])
    for destination in filter(None, map(Destination.of, _BASE_URL.findall(text))):
        # Model servers often print 0.0.0.0 as their address.
        yield str(replace(destination, host="127.0.0.1") if destination.host == "0.0.0.0" else destination)
