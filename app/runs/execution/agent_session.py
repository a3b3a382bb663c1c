"""An agent's turns: what it is sent, what it reports, and what counts as an answer."""

from contextlib import ExitStack

from app.agents.catalog import runner_for
from app.agents.runner import Conversation, Launch
from app.core.definition import SCRIPT_AGENT
from app.core.excerpt import OUTPUT_CHARACTERS
from app.core.permissions.actions import RUN_TOOLS_SERVER, Action
from app.core.session import Plan, Report, Spend, Text, ToolCall
from app.core.statuses import Reason, RunFailed
from app.core.text import shorten
from app.runs.execution import admission, budgets, commands, launch_options
from app.runs.execution.authorize import Authorizer
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory


class AgentSession:
    """The Supervisor that a runner reports to."""

    def __init__(self, run: LiveRun, directory: WorkingDirectory, launch: Launch, opened: ExitStack) -> None:
        self.halt = run.halt
        self._run, self._directory, self._launch, self._opened = run, directory, launch, opened
        self._authorizer = Authorizer(run, directory.cwd)
        self._is_script = run.definition.agent == SCRIPT_AGENT
        self._conversation: Conversation | None = None
        self._acted = self._refused_this_turn = False
        # Its messages since it last used a tool that is not Dawnrun's own.
        self._said = ""
        self._listed: set[tuple[str, str]] = set()
        self._over_budget: RunFailed | None = None

    def start(self) -> None:
        run, definition = self._run, self._run.definition
        run.begin()
        if self._is_script:
            commands.require_policy_allows(run, "script", definition.prompt, self._directory)
        runner = runner_for(definition.agent or "", run.ctx.settings)
        self._conversation = conversation = self._opened.enter_context(runner.open(self._launch, self))
        if self._is_script:
            return
        if conversation.model != definition.model or definition.model is None:
            admission.require_model(run, conversation.model or definition.model)
        run.transcript.activity(
            "model", conversation.model or "unknown", detail=f"Used by {definition.agent}."
        )
        run.remember(session_id=conversation.session_id)

    def take_turn(self, prompt: str, context: str = "") -> None:
        run, transcript = self._run, self._run.transcript
        assert self._conversation
        if self._over_budget:
            raise self._over_budget
        self._refused_this_turn = False
        self._listed.clear()
        transcript.new_turn()
        self._said = ""
        if run.follow_up_prompt is None:
            transcript.say("prompt", prompt)
        if not self._is_script:
            transcript.say("context", context)
        answer = self._conversation.send(prompt, "" if self._is_script else context)
        # An answer still counts when the agent goes on to save its notes.
        run.answer = answer or ("" if self._refused_this_turn else self._said)
        run.raise_if_interrupted()
        silent = not run.answer.strip()
        run.nothing_to_report = launch_options.declared_nothing_to_report(run) or (silent and self._is_script)
        if silent and self._refused_this_turn:
            raise self._denied()
        if silent and not run.nothing_to_report and self._directory.changes() == self._directory.litter:
            raise RunFailed(
                Reason.AGENT_ERROR,
                "The agent ended its turn with no answer and no change. "
                "Read its session, check its model, then run it again.",
            )

    def may_retry_after(self, failure: RunFailed) -> bool:
        passing = failure.transient or failure.reason is Reason.AGENT_UNAVAILABLE
        return passing and not (self._acted or self._is_script or self.halt.is_set())

    def record(self, report: Report) -> None:
        transcript = self._run.transcript
        match report:
            case Text("notice", text):
                transcript.notice(text)
            case Text(kind, text):
                self._keep(kind, text)
                transcript.stream(kind, text)
            case ToolCall():
                self._record_tool_call(report)
            case Plan():
                transcript.plan(report)
            case Spend():
                self._over_budget = budgets.spend(self._run, report)

    def permit(self, action: Action) -> bool:
        self._acted = True
        allowed = not self.halt.is_set() and self._authorizer.permit(action)
        self._refused_this_turn |= not allowed
        return allowed

    def _record_tool_call(self, call: ToolCall) -> None:
        run, action = self._run, call.action
        self._acted = True
        run.transcript.tool_call(call, cwd=self._directory.cwd)
        # A call is often announced before its arguments are known.
        is_known = call.status != "running" or action.command or action.paths or action.url or action.server
        if is_known and action.server != RUN_TOOLS_SERVER:
            self._said = ""
        if is_known and (call.id, action.subject) not in self._listed:
            self._listed.add((call.id, action.subject))
            run.transcript.activity(action.kind, action.subject, detail=action.arguments)
        # An agent may finish the answer that used up a budget, but not go on working.
        if self._over_budget and call.status == "running" and run.follow_up_prompt is None:
            run.interrupt(self._over_budget)

    def _keep(self, kind: str, text: str) -> None:
        """A script that fails gives no answer, yet the last of what it printed is its output."""
        if kind == "output":
            self._run.answer = ((self._run.answer or "") + text)[-OUTPUT_CHARACTERS:]
        elif kind == "message":
            self._said = (self._said + text)[-OUTPUT_CHARACTERS:]

    def _denied(self) -> RunFailed:
        refusal = self._run.refusal
        assert refusal
        fix = (
            "Allow it for later runs, or change the prompt."
            if refusal.grant
            else "Change the prompt or the permissions."
        )
        return RunFailed(
            Reason.PERMISSION_DENIED,
            f"The agent gave no answer after `{shorten(refusal.subject, 300)}` was refused. "
            f"{refusal.why} {fix}",
        )
