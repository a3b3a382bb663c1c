"""Looks over this machine for whatever would keep runs from working. It changes nothing."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sqlalchemy import text
from sqlalchemy.exc import DatabaseError

from app.agents.catalog import AgentInfo, list_agents
from app.context import Context, open_context
from app.core.definition import WITHOUT_A_MODEL
from app.core.permissions.network import EVERY_LOCAL_PORT
from app.core.problems import NotFound, Problem
from app.github.client import connect
from app.github.repositories import check_connection
from app.machine.agents import try_start
from app.machine.sandbox_trial import TRIALS, failed_trials
from app.store import schema
from app.store.opening import open_without_migrating
from app.system.client import running_at
from app.system.clock import Clock, machine_zone
from app.system.policy_files import load_policy
from app.system.sandbox.availability import sandbox_status
from app.system.settings import Settings, load_settings
from app.system.stay_awake import staying_awake


class Health(StrEnum):
    OK = "ok"
    # Only some automations need it.
    NOTE = "note"
    PROBLEM = "problem"


class Diagnosis(NamedTuple):
    subject: str
    health: Health
    message: str


def examine() -> list[Diagnosis]:
    tools = [
        _program("git", (2, 31), Health.PROBLEM, "Install git 2.31 or later."),
        _program("node", (22, 0), Health.NOTE, "Most agents need it. Install Node.js 22 or later."),
        _program("gh", (2, 17), Health.NOTE, "To use GitHub, install its CLI or set `github_token`."),
        *_sandbox(),
        _zone(),
        _sleep(),
    ]
    try:
        settings = load_settings()
    except Problem as problem:
        return [*tools, Diagnosis("settings", Health.PROBLEM, str(problem))]
    data = [_server(settings), _database(settings), _policy(settings)]
    return [*tools, *data, *_agents(settings), *_github(settings)]


def _program(name: str, oldest: tuple[int, int], otherwise: Health, fix: str) -> Diagnosis:
    if not (path := shutil.which(name)):
        return Diagnosis(name, otherwise, f"It is not on PATH. {fix}")
    try:
        said = subprocess.check_output(
            [path, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        said = b""
    if not (version := re.search(rb"(\d+)\.(\d+)[.\d]*", said)):
        return Diagnosis(name, otherwise, f"{path} does not tell its version. {fix}")
    found = f"{path} is version {version[0].decode()}."
    if (int(version[1]), int(version[2])) < oldest:
        return Diagnosis(name, otherwise, f"{found} {fix}")
    return Diagnosis(name, Health.OK, found)


def _sandbox() -> Iterator[Diagnosis]:
    found = partial(Diagnosis, "sandbox")
    if not (wall := sandbox_status()).enforced:
        yield found(Health.NOTE, f"Only automations with the sandbox off can run. {wall.fix}")
        return
    yield from [found(Health.PROBLEM, failure) for failure in failed_trials()] or [
        found(Health.OK, f"{wall.name} passed the trials of {', '.join(TRIALS)}.")
    ]
    if sys.platform == "darwin":
        fix = f"Gradle, and tests that start a server, need `{EVERY_LOCAL_PORT}` among the allowed hosts."
        yield found(Health.NOTE, f"Dawnrun's sandbox is untested on macOS. {fix}")


def _zone() -> Diagnosis:
    try:
        return Diagnosis("zone", Health.OK, f"Schedules follow {machine_zone().key}.")
    except (KeyError, ValueError, OSError) as error:
        fix = "Set the machine's zone, or TZ, to an IANA name such as Europe/Oslo."
        return Diagnosis("zone", Health.PROBLEM, f"The time zone cannot be told: {error}. {fix}")


def _sleep() -> Diagnosis:
    with staying_awake() as works:
        if works:
            return Diagnosis("sleep", Health.OK, "Idle sleep can be held off while a run works.")
    fix = "If this machine sleeps when idle, turn that off in its power settings."
    return Diagnosis(
        "sleep", Health.NOTE, f"Neither a desktop nor systemd-inhibit holds off idle sleep. {fix}"
    )


def _server(settings: Settings) -> Diagnosis:
    if address := running_at(settings.folder):
        return Diagnosis("server", Health.OK, f"Running at {address}.")
    return Diagnosis("server", Health.NOTE, "Not running. Run `dawnrun`, or `dawnrun service install`.")


def _database(settings: Settings) -> Diagnosis:
    found = partial(Diagnosis, "database")
    name = "The PostgreSQL database" if settings.database_url else settings.folder.database
    try:
        with closing(open_without_migrating(settings)) as db, db.read() as tx:
            written_as = schema.format_of(connection := tx.connection())
            pages = "ok" if settings.database_url else connection.scalar(text("PRAGMA quick_check(1)"))
    except NotFound:
        return found(Health.OK, f"The first start will create {name}.")
    except Problem as problem:
        return found(Health.PROBLEM, str(problem))
    except DatabaseError as error:
        pages = error.orig
    if pages != "ok":
        return found(Health.PROBLEM, f"{name} is damaged: {pages}. Restore a backup.")
    if written_as not in (None, *schema.known_formats()):
        return found(Health.PROBLEM, f"{name} was written by a newer release. Upgrade Dawnrun.")
    return found(Health.OK, f"{name} is sound.")


def _policy(settings: Settings) -> Diagnosis:
    try:
        files = load_policy(settings.home).files
    except Problem as problem:
        return Diagnosis("policy", Health.PROBLEM, str(problem))
    return Diagnosis("policy", Health.OK, "It can be read, and applies." if files else "There is none.")


def _agents(settings: Settings) -> list[Diagnosis]:
    agents = [agent for agent in list_agents(settings) if agent.id not in WITHOUT_A_MODEL]
    # Starting an agent takes a context, and opening the real one could create or migrate a database.
    with TemporaryDirectory(prefix="dawnrun-doctor-") as folder:
        stand_in = settings.model_copy(update={"home": Path(folder), "database_url": None})
        stand_in.folder.agents.symlink_to(settings.folder.agents)
        with open_context(stand_in, Clock()) as ctx, ThreadPoolExecutor(3) as starting:
            return list(starting.map(partial(_agent, ctx), agents))


def _agent(ctx: Context, agent: AgentInfo) -> Diagnosis:
    if not agent.ready:
        is_wanted = agent.id in ctx.settings.agents
        return Diagnosis(agent.id, Health.PROBLEM if is_wanted else Health.NOTE, agent.next_step or "")
    try:
        warning = try_start(ctx, agent.id, sandboxed=False).warning or agent.warning
    except Problem as problem:
        return Diagnosis(agent.id, Health.PROBLEM, str(problem))
    try:
        if sandbox_status().enforced:
            try_start(ctx, agent.id, sandboxed=True)
    except Problem as problem:
        fix = f"Name any variables and hosts that it needs under [agents.{agent.id}] in config.toml."
        return Diagnosis(agent.id, Health.PROBLEM, f"It fails in the sandbox only. {problem} {fix}")
    if warning:
        return Diagnosis(agent.id, Health.NOTE, f"It starts. {warning}")
    return Diagnosis(agent.id, Health.OK, "It starts, and asks for no sign-in. No prompt was sent.")


def _github(settings: Settings) -> Iterator[Diagnosis]:
    try:
        with connect(settings) as github:
            checks = list(check_connection(github))
    except Problem as problem:
        yield Diagnosis("github", Health.PROBLEM, str(problem))
        return
    # A token that fails is a problem. To have none, or no cloud, may be the user's choice.
    is_broken = github.signed_in and not any(ok for ok, _ in checks)
    otherwise = Health.PROBLEM if is_broken else Health.NOTE
    yield from (Diagnosis("github", Health.OK if ok else otherwise, message) for ok, message in checks)
