"""Opens the sandbox as far as an agent needs: for its settings, its sign-in and its model."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import tomlkit

from app.agents.acp.calls import Json
from app.agents.acp.profile import PLACEHOLDER, Account, AgentFolder, Profile, Setup, read_settings
from app.agents.launch import Launch
from app.core.text.secrets import secret_values
from app.system.sandbox import toolchains
from app.system.sandbox.network.gateway import PROXY_PORT, free_port
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.seatbelt import KEYCHAINS
from app.system.sandbox.sign_in import SignInCopy, kept_in_sync
from app.system.sandbox.toolchains import matching
from app.system.settings import without_settings
from app.system.untrusted_folder import UntrustedFolder

_DOCUMENTS = (".json", ".jsonc", ".toml")


@contextmanager
def sandboxed_for(
    profile: Profile, launch: Launch, setup: Setup, setup_folder: Path, halt: Event
) -> Iterator[Launch]:
    """Yields the launch with the sandbox and the variables that only the agent gets, for one turn."""
    if (sandbox := launch.sandbox) is None:
        yield replace(launch, environment={**launch.environment, **setup.environment})
        return
    folders = {state: folder for state in profile.folders if (folder := state.locate(os.environ))}
    own, home = UntrustedFolder(launch.state), UntrustedFolder(sandbox.home)
    copies, files = list[SignInCopy](), dict[str, Json]()
    for state, folder in folders.items():
        files |= {name: read_settings(folder / name) for name in state.settings if name.endswith(_DOCUMENTS)}
        for name in state.sign_in:
            copies.append(state.copy_type(folder / name, own, f"{state.path}/{name}"))
            files[name] = copies[-1].given
    account = _account(profile, launch, setup, files)
    launch.mask(each for each in secret_values(account.variables) if not each.startswith(PLACEHOLDER))
    with ExitStack() as afterwards:
        # No later command can use a placeholder that the agent has left in a file.
        afterwards.callback(account.keys.clear)
        settings = Path(afterwards.enter_context(TemporaryDirectory(prefix="dawnrun-settings-")))
        for state, folder in folders.items():
            home.link(state.path, launch.state / state.path)
            _link_settings(state, folder, settings, account)
        for name, content in account.home_files.items():
            home.write(name, json.dumps(content).encode())
            afterwards.callback(home.remove, name)
        network = replace(
            sandbox.network,
            model_hosts=(*account.hosts, *profile.configured_hosts, *setup.own_servers),
            optional_hosts=profile.optional_hosts,
            model_keys=account.keys,
            proxy_port=account.proxy_port,
        )
        sandbox = replace(sandbox, network=network).also(
            writable=[launch.state],
            read_only=[setup_folder, settings, *filter(None, [profile.installation])],
            # A variable may have moved one out of the home folder.
            private=[each for each in folders.values() if Path.home() not in each.parents],
            shown=[*account.shown, *toolchains.named_by(profile.command)],
        )
        with kept_in_sync(copies, mask=launch.mask, halt=halt):
            yield replace(launch, environment=account.variables, sandbox=_with_keychain(sandbox, account))


def _account(profile: Profile, launch: Launch, setup: Setup, files: dict[str, Json]) -> Account:
    # A variable that moves one of its folders would lead it back to the user's.
    moving = {state.variable for state in profile.folders}
    users = {name: value for name, value in without_settings(os.environ).items() if name not in moving}
    port = free_port() if sys.platform == "darwin" else PROXY_PORT
    account = Account(launch, users, {**launch.environment, **setup.environment}, files, port)
    profile.prepare_account(account)
    account.admit(*matching(account.users_variables, profile.configured_variables))
    account.relay_other_addresses()
    return account


def _link_settings(state: AgentFolder, users: Path, drafts: Path, account: Account) -> None:
    """Gives the agent a folder of the run's own, with links to its settings as the account has them."""
    own = UntrustedFolder(account.launch.state)
    own.make_folder(state.path)
    for name in state.settings:
        # Also takes away any settings that an earlier turn left for this one.
        own.remove(link := f"{state.path}/{name}")
        if content := account.files.get(name):
            (drafts / name).write_text((tomlkit.dumps if name.endswith(".toml") else json.dumps)(content))
            own.link(link, drafts / name)
        elif content is None and (users / name).exists():
            own.link(link, users / name)
            account.shown.append(users / name)


def _with_keychain(sandbox: Sandbox, account: Account) -> Sandbox:
    if sys.platform != "darwin" or account.keychain is None:
        return sandbox
    keychains = Path.home() / KEYCHAINS
    UntrustedFolder(sandbox.home).link(KEYCHAINS, keychains)
    return (
        sandbox.also(writable=[keychains])
        if account.keychain == "write"
        else sandbox.also(read_only=[keychains])
    )
