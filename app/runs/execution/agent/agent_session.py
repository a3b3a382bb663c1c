"""Takes an agent's turns: starts it, sends the prompt, records what it reports, and reads its answer."""

from dataclasses import asdict, replace
from threading import Lock

from app.agents.acp.conversation import Conversation, converse
from app.agents.catalog import profile_for
from app.agents.launch import Launch
from app.agents.script import run_script
from app.core.definition import SCRIPT_AGENT
from app.core.permissions.actions import RUN_TOOLS_SERVER, Action, ActionKind
from app.core.permissions.grants import Refusal
from app.core.runs.session import Plan, Report, Spend, Text, ToolCall, ToolStatus
from app.core.runs.statuses import RunFailed, TurnCause
from app.core.text.formatting import OUTPUT_CHARACTERS
from app.runs import budgets
from app.runs.execution import authorize, network
from app.runs.execution.authorize import Authorizer
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory


class AgentSession:
    """The Supervisor that an agent or a script reports to.

    The agent's processes end with its turn, so that nothing of theirs can write while the change is
    collected and checked. A later turn loads the conversation again.
    """

    def __init__(self, turn: LiveTurn, directory: WorkingDirectory, launch: Launch) -> None:
        self.halt = turn.control.halt
        self.authorizer = Authorizer(turn, directory)
        self._deciding = Lock()
        self._over_budget: RunFailed | None = None
        self.was_refused = False
        self._blocked: Refusal | None = None
        # How the calls ended that were not to Dawnrun's own tools.
        self.call_endings: set[ToolStatus] = set()
        self.edited_paths: set[str] = set()
        self._turn, self._directory, self._launch = turn, directory, launch
        # Its messages since it last used a tool that is not Dawnrun's own.
        self._said = ""
        # The end of what its commands printed in this turn.
        self.printed = ""

    @property
    def refusal(self) -> Refusal | None:
        """The last thing that it was refused, or else that the sandbox kept from it."""
        return self.authorizer.last_refusal or self._blocked

    def converse(self, prompt: str, context: str = "", *, resume: str | None) -> str:
        """Starts the agent, takes one turn, ends the agent, and returns its answer."""
        turn = self._turn
        self.was_refused, self._said = False, ""
        self.authorizer.agent_has_ended.clear()
        blocked_before = len(turn.walls.blocked)
        try:
            if turn.definition.agent == SCRIPT_AGENT:
                authorize.require_command(turn, "script", prompt, self._directory.cwd)
                turn.note_action()
                answer = run_script(prompt, self._launch, self)
            else:
                profile = profile_for(turn.definition.agent or "", turn.ctx.settings)
                with converse(profile, replace(self._launch, resume=resume), self) as conversation:
                    self._note_model_and_session(conversation)
                    answer = conversation.send(prompt, context)
        finally:
            self._withdraw_open_request()
            network.report_hidden(turn, self.printed, self._directory.sandbox)
            self._blocked = next(reversed(turn.walls.blocked[blocked_before:]), None)
        if answer:
            turn.note_action()
        # An answer still counts when the agent goes on to save its notes.
        return answer or ("" if self.was_refused else self._said)

    def record(self, report: Report) -> None:
        transcript = self._turn.transcript
        match report:
            case Text("notice", text):
                transcript.notice(text)
            case Text(kind, text):
                self._keep(kind, text)
                transcript.stream(kind, text)
            case ToolCall():
                self._record_tool_call(report)
            case Plan():
                transcript.show("plan", asdict(report), key="plan")
            case Spend():
                self._over_budget = self._turn.write(
                    lambda tx, run: budgets.spend(self._turn.ctx, tx, run, report)
                )

    def permit(self, action: Action) -> bool:
        self._turn.note_action()
        with self._deciding:
            allowed = not self.halt.is_set() and self.authorizer.permit(action)
            self.was_refused |= not allowed
        return allowed

    def _withdraw_open_request(self) -> None:
        """Ends an approval that the agent left waiting, so that the check has a seat and a time limit."""
        self.authorizer.agent_has_ended.set()
        if self._deciding.locked():
            self._turn.control.wake()
            with self._deciding:
                pass

    def _note_model_and_session(self, conversation: Conversation) -> None:
        turn, definition = self._turn, self._turn.definition
        if conversation.model != definition.model or definition.model is None:
            authorize.require_model(turn, conversation.model or definition.model)
        turn.transcript.activity(
            "model", conversation.model or "unknown", detail=f"Used by {definition.agent}."
        )
        if turn.row.cause is not TurnCause.REVIEW:
            turn.remember(session_id=conversation.session_id)

    def _record_tool_call(self, call: ToolCall) -> None:
        turn, action = self._turn, call.action
        turn.note_action()
        turn.transcript.tool_call(call, cwd=self._directory.cwd)
        # A call is often announced before its arguments are known.
        is_known = call.status != "running" or action.command or action.paths or action.url or action.server
        if is_known and action.server != RUN_TOOLS_SERVER:
            self._said = ""
            self.call_endings |= {call.status} - {"running"}
        if is_known:
            turn.transcript.list_call(call)
        if action.kind is ActionKind.COMMAND and call.status != "running":
            self.printed = f"{self.printed}\n{call.output or ''}"[-OUTPUT_CHARACTERS:]
        if action.kind is ActionKind.EDIT:
            self.edited_paths.update(action.paths)
        # An agent may finish the answer that used up a budget, but not go on working.
        if self._over_budget and call.status == "running":
            turn.control.interrupt(self._over_budget)

    def _keep(self, kind: str, text: str) -> None:
        """Keeps the end of what was printed or said. For a script that fails, that is its only answer."""
        if kind == "output":
            self.printed = (self.printed + text)[-OUTPUT_CHARACTERS:]
            self._turn.outcome.answer = ((self._turn.outcome.answer or "") + text)[-OUTPUT_CHARACTERS:]
        elif kind == "message":
            self._said = (self._said + text)[-OUTPUT_CHARACTERS:]
