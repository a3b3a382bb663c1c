"""May the agent do this? One answer for every agent, from the level, the allow-lists and the policy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path

from app.core.permissions.actions import RUN_TOOLS_SERVER, Action, ActionKind, Permission
from app.core.permissions.commands.dangerous_options import permits
from app.core.permissions.commands.parts import Unparsable
from app.core.permissions.commands.steps import Expand, Step, follow
from app.core.permissions.grants import Grant, grant_for, parts_of, paths_of, tool_name
from app.core.permissions.paths import Resolve, ResolvedPath, host_of, locate
from app.core.permissions.policy import Policy
from app.core.permissions.verdicts import Decision, Verdict, strictest

__all__ = ["Decision", "Grant", "Rules", "Verdict", "decide", "grant_for"]

_ONLY_LOOKS = Decision(Verdict.ALLOW, "level", "It only looks at the workspace.")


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


def decide(
    action: Action, rules: Rules, *, resolve: Resolve, attended: bool, expand: Expand | None = None
) -> Decision:
    """`resolve` follows links. Without `expand`, no command with a wildcard counts as look-only."""
    if action.kind is ActionKind.MCP and action.server == RUN_TOOLS_SERVER:
        return Decision(Verdict.ALLOW, "level", "It is one of Dawnrun's own tools for this run.")
    findings = list(_Judge(rules, cache(resolve), expand).findings(action))
    objection = strictest(_ONLY_LOOKS, *(each for each in findings if each.by == "policy"))
    if objection.verdict is Verdict.ASK and not attended:
        return Decision(Verdict.REFUSE, "policy", f"{objection.why} Nobody is present to approve it.")
    # Of the reasons to allow, name the one that went furthest beyond looking.
    own = [each for each in findings if each.by != "policy" and each != _ONLY_LOOKS]
    answer = strictest(*sorted(own, key=lambda each: each.by != "allow-list"), _ONLY_LOOKS)
    return answer if objection.verdict is Verdict.ALLOW else strictest(objection, answer)


@dataclass(frozen=True)
class _Judge:
    """Yields a finding for each thing that an action does. The strictest one stands."""

    rules: Rules
    resolve: Resolve
    expand: Expand | None

    def findings(self, action: Action) -> Iterator[Decision]:
        policy = self.rules.policy
        yield policy.judge_tool([name for name in (tool_name(action), action.kind.value) if name])
        places = self.places(paths_of(action, self.rules.workspace))
        yield from map(policy.judge_path, places)
        match action.kind:
            case ActionKind.READ:
                yield from map(self.reading, places)
            case ActionKind.EDIT if places:
                yield from map(self.editing, places)
            case ActionKind.EDIT:
                yield policy.judge_unknown("paths", "the edit names no file")
                yield self.beyond("The edit names no file")
            case ActionKind.COMMAND:
                yield from self.command(action)
            case ActionKind.NETWORK if action.url:
                host = host_of(action.url)
                yield policy.judge_host(host)
                hosts = tuple(pattern.lower() for pattern in self.rules.allowed_hosts)
                yield self.listed(host, hosts) or self.beyond(f"It reaches {host or 'the network'}")
            case _:
                yield from self.tool(action)

    def tool(self, action: Action) -> Iterator[Decision]:
        policy, name = self.rules.policy, tool_name(action)
        if action.kind is ActionKind.NETWORK:
            yield policy.judge_host(None)
        elif action.kind is ActionKind.MCP and action.server:
            yield policy.judge_mcp_server(action.server)
        elif action.kind is ActionKind.MCP:
            yield policy.judge_unknown("mcp_servers", "the server can't be told")
        if name is None:
            yield policy.judge_unknown("tools", "the tool has no name")
        yield self.listed(name, self.rules.allowed_tools) or self.beyond(f"It uses {name or 'a tool'}")

    def command(self, action: Action) -> Iterator[Decision]:
        try:
            parts = parts_of(action, self.rules.workspace)
        except Unparsable as error:
            cause = f"can't be judged, since {error}"
            for topic in ("commands", "paths", "hosts"):
                yield self.rules.policy.judge_unknown(topic, f"the command {cause}")
            yield self.beyond(f"The command {cause}")
            return
        for step in follow(parts, self.rules.workspace, self.expand):
            yield from self.step_by_policy(step)
            yield from self.step_by_level(step)

    def step_by_level(self, step: Step) -> Iterator[Decision]:
        part, patterns = step.part, self.rules.allowed_commands
        if part.redirections:
            if whole := next(
                (each for each in patterns if permits(each, part, with_redirections=True)), None
            ):
                yield _on_the_list(whole)
                return
            yield from map(self.reading, self.places(step.redirected(writes=False)))
            yield from map(self.editing, self.places(step.redirected(writes=True)))
        looking = [self.beyond(f"`{part.invocation}` is not a look-only command")]
        if step.looks_at is not None:
            looking = [self.reading(place) for place in self.places(step.looks_at)]
        pattern = next((each for each in patterns if permits(each, part)), None)
        if pattern and any(each.verdict is not Verdict.ALLOW for each in looking):
            looking = [_on_the_list(pattern)]
        yield from looking

    def step_by_policy(self, step: Step) -> Iterator[Decision]:
        policy, part = self.rules.policy, step.part
        if not policy.restricts_actions:
            return
        if part.invocation and part.program != "cd":
            yield policy.judge_command(part.source, step.spellings, partial(permits, part=part))
        yield from map(policy.judge_host, step.hosts)
        files = [*step.redirected(writes=False), *step.redirected(writes=True), *(step.looks_at or [])]
        yield from map(policy.judge_path, self.places(files))
        if step.looks_at is None:
            yield from (policy.judge_path(each, surely_a_file=False) for each in self.places(step.mentioned))

    def reading(self, place: ResolvedPath) -> Decision:
        if place.inside or any(place.real.is_relative_to(self.resolve(each)) for each in self.rules.readable):
            return _ONLY_LOOKS
        return self.listed_path(place) or self.beyond(f"It reads {place.real}, outside the workspace")

    def editing(self, place: ResolvedPath) -> Decision:
        guarded = place.guarded_name
        if place.inside and not guarded and self.rules.permission in (Permission.EDIT, Permission.FULL):
            return Decision(Verdict.ALLOW, "level", f"It edits {place.real}, in the workspace.")
        where = "in the workspace" if place.inside else "outside the workspace"
        where = "which controls git or an agent" if guarded else where
        return self.listed_path(place, naming=guarded or "") or self.beyond(f"It edits {place.real}, {where}")

    def beyond(self, what: str) -> Decision:
        """The answer for whatever the level does not allow outright."""
        level = self.rules.permission
        if level is Permission.FULL:
            return Decision(Verdict.ALLOW, "level", "The level is full.")
        if level is Permission.READ_ONLY:
            return Decision(Verdict.REFUSE, "level", f"{what}, and the level is read-only.")
        return Decision(Verdict.ASK, "level", f"{what}, so the level {level} asks first.")

    def listed(self, name: str | None, patterns: tuple[str, ...]) -> Decision | None:
        return next((_on_the_list(each) for each in patterns if name and fnmatchcase(name, each)), None)

    def listed_path(self, place: ResolvedPath, naming: str = "") -> Decision | None:
        patterns = (each for each in self.rules.allowed_paths if f"/{naming}" in f"/{each}")
        return next((_on_the_list(each) for each in patterns if place.is_covered_by(each)), None)

    def places(self, paths: list[Path]) -> list[ResolvedPath]:
        return [locate(path, self.rules.workspace, self.resolve) for path in paths]


def _on_the_list(pattern: str) -> Decision:
    return Decision(Verdict.ALLOW, "allow-list", f"This automation allows `{pattern}`.")
