"""Decides whether an agent may take an action, from the level, the allow-lists and the policy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

from app.core.permissions.actions import (
    RUN_TOOLS_SERVER,
    Action,
    ActionKind,
    Decision,
    Permission,
    Verdict,
    strictest,
)
from app.core.permissions.commands.options import pattern_allows
from app.core.permissions.commands.shell import Part, Unparsable
from app.core.permissions.commands.steps import Expand, Step, steps_of
from app.core.permissions.grants import parts_of, paths_of
from app.core.permissions.network import Destination
from app.core.permissions.paths import Resolve, ResolvedPath, host_of, resolve_path
from app.core.permissions.policy import Policy

_LOOK_ONLY = Decision(Verdict.ALLOW, "level", "It only looks at the workspace.")
_IN_THE_SANDBOX = Decision(Verdict.ALLOW, "level", "The strict sandbox holds it to the level.")


@dataclass(frozen=True)
class Rules:
    permission: Permission
    # The run's own folder: for a worktree run, the worktree.
    workspace: Path
    allowed_commands: tuple[str, ...] = ()
    allowed_tools: tuple[str, ...] = ()
    allowed_paths: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    # Folders that may be read like the workspace: the run's plugins and scratch space.
    readable: tuple[Path, ...] = ()
    policy: Policy = field(default_factory=Policy)
    # Given under the strict sandbox: whether it hides a path.
    hides: Callable[[Path], bool] | None = None

    @property
    def leaves_commands_to_the_sandbox(self) -> bool:
        return self.hides is not None and self.permission in (Permission.READ_ONLY, Permission.AUTO)


def decide(
    action: Action, rules: Rules, *, resolve: Resolve, attended: bool, expand: Expand | None = None
) -> Decision:
    """Returns whether to allow the action, ask the user or refuse.

    `resolve` follows links. Without `expand`, no command with a wildcard counts as look-only.
    """
    if action.kind is ActionKind.MCP and action.server == RUN_TOOLS_SERVER:
        return Decision(Verdict.ALLOW, "level", "It is one of Dawnrun's own tools for this run.")
    decisions = list(_Judge(rules, cache(resolve), expand).decisions(action))
    objection = strictest(_LOOK_ONLY, *(each for each in decisions if each.by == "policy"))
    if objection.verdict is Verdict.ASK and not attended:
        return Decision(Verdict.REFUSE, "policy", f"{objection.why} Nobody is present to approve it.")
    # Among reasons to allow, the allow-list is named first, then the level, and look-only last.
    own = [each for each in decisions if each.by != "policy" and each != _LOOK_ONLY]
    answer = strictest(*sorted(own, key=lambda each: each.by != "allow-list"), _LOOK_ONLY)
    return answer if objection.verdict is Verdict.ALLOW else strictest(objection, answer)


@dataclass(frozen=True)
class _Judge:
    """Yields a decision for each thing that an action does. The caller takes the strictest."""

    rules: Rules
    resolve: Resolve
    expand: Expand | None

    def decisions(self, action: Action) -> Iterator[Decision]:
        policy = self.rules.policy
        yield policy.judge_tool([name for name in (action.tool_name, action.kind.value) if name])
        paths = self.resolved(paths_of(action, self.rules.workspace))
        yield from map(policy.judge_path, paths)
        match action.kind:
            case ActionKind.READ:
                yield from map(self.reading, paths)
            case ActionKind.EDIT if paths:
                yield from map(self.editing, paths)
            case ActionKind.EDIT:
                yield policy.judge_unknown("paths", "the edit names no file")
                yield self.fallback("The edit names no file")
            case ActionKind.COMMAND:
                yield from self.command(action)
            case ActionKind.NETWORK if action.url:
                host = host_of(action.url)
                yield policy.judge_host(host)
                yield self.reaching(host, Destination.of(action.url))
            case _:
                yield from self.tool(action)

    def tool(self, action: Action) -> Iterator[Decision]:
        policy, name = self.rules.policy, action.tool_name
        if action.kind is ActionKind.NETWORK:
            yield policy.judge_host(None)
        elif action.kind is ActionKind.MCP and action.server:
            yield policy.judge_mcp_server(action.server)
        elif action.kind is ActionKind.MCP:
            yield policy.judge_unknown("mcp_servers", "the server can't be told")
        if name is None:
            yield policy.judge_unknown("tools", "the tool has no name")
        yield self.listed(name, self.rules.allowed_tools) or self.fallback(f"It uses {name or 'a tool'}")

    def reaching(self, host: str | None, destination: Destination | None) -> Decision:
        hosts = tuple(pattern.lower() for pattern in self.rules.allowed_hosts)
        if listed := self.listed(host, hosts):
            return listed
        if host and destination and (pattern := destination.matching(hosts)):
            return _allowed_by(pattern)
        if self.rules.leaves_commands_to_the_sandbox and host and destination and destination.is_loopback:
            return _IN_THE_SANDBOX
        if self.rules.permission is Permission.AUTO:
            # Some agents have their model's provider fetch the address, where no sandbox would stop it.
            return Decision(Verdict.REFUSE, "level", f"{host or 'The host'} is not among the allowed hosts.")
        return self.fallback(f"It reaches {host or 'the network'}")

    def command(self, action: Action) -> Iterator[Decision]:
        is_contained = self.rules.leaves_commands_to_the_sandbox
        try:
            parts = parts_of(action, self.rules.workspace)
        except Unparsable as error:
            cause = f"can't be judged, since {error}"
            for topic in ("commands", "paths", "hosts"):
                yield self.rules.policy.judge_unknown(topic, f"the command {cause}")
            yield _IN_THE_SANDBOX if is_contained else self.fallback(f"The command {cause}")
            return
        for step in steps_of(parts, self.rules.workspace, self.expand):
            yield from self.step_by_policy(step)
            yield from [_IN_THE_SANDBOX] if is_contained else self.step_by_level(step)

    def step_by_level(self, step: Step) -> Iterator[Decision]:
        part, patterns = step.part, self.rules.allowed_commands
        if part.redirections:
            allowing = (each for each in patterns if pattern_allows(each, part, with_redirections=True))
            if whole := next(allowing, None):
                yield _allowed_by(whole)
                return
            yield from map(self.reading, self.resolved(step.redirection_targets(writes=False)))
            yield from map(self.editing, self.resolved(step.redirection_targets(writes=True)))
        looking = [self.fallback(f"`{part.invocation}` is not a look-only command")]
        if step.paths_read is not None:
            looking = [self.reading(path) for path in self.resolved(step.paths_read)]
        forms = [part, *self.without_git_folder(step)]
        pattern = next((each for each in patterns for form in forms if pattern_allows(each, form)), None)
        if pattern and any(each.verdict is not Verdict.ALLOW for each in looking):
            looking = [_allowed_by(pattern)]
        yield from looking

    def without_git_folder(self, step: Step) -> Iterator[Part]:
        """Yields `git -C FOLDER …` as plain `git …`, if the folder is in the workspace."""
        words = step.part.words
        if step.part.program == "git" and len(words) > 3 and words[1].text == "-C" and not words[2].expansion:
            folders = self.resolved([folder / words[2].text for folder in step.folders])
            if all(folder.inside and not folder.protected_name for folder in folders):
                yield replace(step.part, words=(words[0], *words[3:]))

    def step_by_policy(self, step: Step) -> Iterator[Decision]:
        policy, part = self.rules.policy, step.part
        if not policy.restricts_actions:
            return
        if part.invocation and part.program != "cd":
            yield policy.judge_command(part.source, step.spellings, partial(pattern_allows, part=part))
        yield from map(policy.judge_host, step.hosts)
        files = [
            *step.redirection_targets(writes=False),
            *step.redirection_targets(writes=True),
            *(step.paths_read or []),
        ]
        yield from map(policy.judge_path, self.resolved(files))
        if step.paths_read is None:
            yield from (
                policy.judge_path(each, surely_a_file=False) for each in self.resolved(step.possible_paths)
            )

    def reading(self, path: ResolvedPath) -> Decision:
        if path.inside or any(path.real.is_relative_to(self.resolve(each)) for each in self.rules.readable):
            return _LOOK_ONLY
        if self.rules.hides and self.rules.hides(path.real):
            return Decision(Verdict.REFUSE, "sandbox", "The strict sandbox hides it.")
        if listed := self.listed_path(path):
            return listed
        if self.rules.leaves_commands_to_the_sandbox:
            return _IN_THE_SANDBOX
        return self.fallback(f"It reads {path.real}, outside the workspace")

    def editing(self, path: ResolvedPath) -> Decision:
        protected = path.protected_name
        if path.inside and not protected and self.rules.permission in (Permission.EDIT, Permission.FULL):
            return Decision(Verdict.ALLOW, "level", f"It edits {path.real}, in the workspace.")
        where = "in the workspace" if path.inside else "outside the workspace"
        where = "which controls git or an agent" if protected else where
        listed = self.listed_path(path, naming=protected or "")
        return listed or self.fallback(f"It edits {path.real}, {where}")

    def fallback(self, what: str) -> Decision:
        """Returns the level's answer to an action that neither it nor an allow-list allows outright."""
        level = self.rules.permission
        if level is Permission.FULL:
            return Decision(Verdict.ALLOW, "level", "The level is full.")
        if level is Permission.AUTO:
            return _IN_THE_SANDBOX
        if level is Permission.READ_ONLY:
            return Decision(Verdict.REFUSE, "level", f"{what}, and the level is read-only.")
        return Decision(Verdict.ASK, "level", f"{what}, so the level {level} asks first.")

    def listed(self, name: str | None, patterns: tuple[str, ...]) -> Decision | None:
        return next((_allowed_by(each) for each in patterns if name and fnmatchcase(name, each)), None)

    def listed_path(self, path: ResolvedPath, naming: str = "") -> Decision | None:
        patterns = (each for each in self.rules.allowed_paths if f"/{naming}" in f"/{each}")
        return next((_allowed_by(each) for each in patterns if path.matches_to_allow(each)), None)

    def resolved(self, paths: list[Path]) -> list[ResolvedPath]:
        return [resolve_path(path, self.rules.workspace, self.resolve) for path in paths]


def _allowed_by(pattern: str) -> Decision:
    return Decision(Verdict.ALLOW, "allow-list", f"This automation allows `{pattern}`.")
