"""An organisation's limits. A policy only ever takes away from what a level allows."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from pydantic import StringConstraints, ValidationError

from app.core.fields import StrictModel, first_error
from app.core.permissions.actions import RUN_TOOLS_SERVER, Decision, Verdict, strictest
from app.core.permissions.commands.shell import matches_pattern
from app.core.permissions.paths import ResolvedPath
from app.core.problems import Invalid

Topic = Literal["agents", "models", "tools", "commands", "paths", "hosts", "mcp_servers"]
Patterns = list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]]
Matches = Callable[[str], bool]

NO_OBJECTION = Decision(Verdict.ALLOW, "policy", "The policy has nothing against it.")


class PatternLists(StrictModel):
    # If this is None, all that is not denied passes. If it is empty, nothing does.
    allow: Patterns | None = None
    deny: Patterns = []  # noqa: RUF012
    approve: Patterns = []  # noqa: RUF012


class Intent(StrictModel):
    repositories: Patterns = []  # noqa: RUF012


class PolicyFile(StrictModel):
    agents: PatternLists = PatternLists()
    models: PatternLists = PatternLists()
    tools: PatternLists = PatternLists()
    commands: PatternLists = PatternLists()
    paths: PatternLists = PatternLists()
    hosts: PatternLists = PatternLists()
    mcp_servers: PatternLists = PatternLists()
    intent: Intent = Intent()


@dataclass(frozen=True)
class Policy:
    """All policy files together. The strictest file's answer wins, so one can only tighten another."""

    files: tuple[PolicyFile, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Policy":
        try:
            return cls((PolicyFile.model_validate(tomllib.loads(text)),))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Invalid(f"It is not valid TOML ({error}). Correct that line.") from None
        except ValidationError as error:
            mistake = first_error(error)
            raise Invalid(f"{mistake.field}: {str(mistake).rstrip('.')}.") from None

    def tightened_by(self, other: "Policy") -> "Policy":
        return Policy(self.files + other.files)

    @property
    def restricts_actions(self) -> bool:
        topics: tuple[Topic, ...] = ("tools", "commands", "paths", "hosts", "mcp_servers")
        return any(lists != PatternLists() for topic in topics for lists in self._lists(topic))

    def needs_intent(self, workspace: Path) -> bool:
        path = ResolvedPath(workspace, workspace, Path("/"))
        return any(path.matches_to_forbid(glob) for file in self.files for glob in file.intent.repositories)

    def judge_agent(self, id: str) -> Decision:
        return self._judge_names("agents", f"the agent {id}", [id])

    def judge_model(self, name: str | None) -> Decision:
        """Judges a model by name. None means the agent's default model, which matches no pattern."""
        if name is None:
            return self._judge_names("models", "the agent's default model", [])
        return self._judge_names("models", f"the model {name}", [name, name.split(":", 1)[-1]])

    def judge_mcp_server(self, name: str) -> Decision:
        if name == RUN_TOOLS_SERVER:
            return NO_OBJECTION
        return self._judge_names("mcp_servers", f"the MCP server {name}", [name])

    def judge_tool(self, names: Sequence[str]) -> Decision:
        return self._judge_names("tools", f"the tool {names[0]}", names)

    def judge_host(self, host: str | None) -> Decision:
        if host is None:
            return self.judge_unknown("hosts", "the host can't be told")
        return self._judge_names("hosts", f"the host {host}", [host])

    def judge_command(self, command: str, spellings: Sequence[str], allowed: Matches) -> Decision:
        def forbids(pattern: str) -> bool:
            return any(matches_pattern(spelling.lower(), pattern.lower()) for spelling in spellings)

        return self._judge("commands", f"`{command}`", forbids, allowed)

    def judge_path(self, path: ResolvedPath, *, surely_a_file: bool = True) -> Decision:
        if not path.known and surely_a_file:
            return self.judge_unknown("paths", "the file can't be told")
        allowed = path.matches_to_allow if surely_a_file else None
        return self._judge("paths", f"the path {path.real}", path.matches_to_forbid, allowed)

    def judge_unknown(self, topic: Topic, cause: str) -> Decision:
        """Gives the strictest answer that the topic's lists could give, for a subject that is not known."""
        why = f"The policy limits {topic}, and {cause}."
        if any(lists.deny or lists.allow is not None for lists in self._lists(topic)):
            return Decision(Verdict.REFUSE, "policy", why)
        if any(lists.approve for lists in self._lists(topic)):
            return Decision(Verdict.ASK, "policy", why)
        return NO_OBJECTION

    def _lists(self, topic: Topic) -> Iterator[PatternLists]:
        return (getattr(file, topic) for file in self.files)

    def _judge_names(self, topic: Topic, subject: str, names: Sequence[str]) -> Decision:
        def matches(pattern: str) -> bool:
            return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)

        return self._judge(topic, subject, matches, matches)

    def _judge(self, topic: Topic, subject: str, forbids: Matches, allowed: Matches | None) -> Decision:
        def answer(lists: PatternLists) -> Decision:
            if rule := next(filter(forbids, lists.deny), None):
                why = f"The policy denies {subject} ({topic}.deny has {rule!r})."
                return Decision(Verdict.REFUSE, "policy", why)
            if rule := next(filter(forbids, lists.approve), None):
                why = f"The policy needs approval for {subject} ({topic}.approve has {rule!r})."
                return Decision(Verdict.ASK, "policy", why)
            if allowed and lists.allow is not None and not any(map(allowed, lists.allow)):
                listed = ", ".join(lists.allow) or "nothing"
                why = f"The policy does not allow {subject} ({topic}.allow has {listed})."
                return Decision(Verdict.REFUSE, "policy", why)
            return NO_OBJECTION

        return strictest(NO_OBJECTION, *map(answer, self._lists(topic)))
