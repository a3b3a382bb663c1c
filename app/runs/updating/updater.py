"""The updater's turn, and the update that Fix This makes before it asks an agent."""

from collections.abc import Collection, Iterator, Mapping

from app.core.evidence.evidence import CHECK, SETUP, Results
from app.core.projects.locks import WAIT_DAYS, rank
from app.core.runs.findings import FindingState, Report, Severity
from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.warnings import Effect, any_has, listed
from app.core.text.formatting import counted
from app.machine import agents
from app.runs.checking import failures
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.steps import agent
from app.runs.steps.attempts import Attempts
from app.runs.updating.resolver import Resolver, Update
from app.runs.updating.sifting import Failure, Sieve

UPDATE = "update"
FIX_THIS = "Fix This makes the update, and starts an agent only if the check then fails."


class Updater:
    def __init__(self, turn: LiveTurn, directory: WorkingDirectory) -> None:
        self._turn, self._attempts = turn, Attempts(turn, directory)
        self._resolver = Resolver(self._attempts.checker)
        self._available = self._resolver.available()
        self._base, self._dismissed = Results(), set[str]()

    def keep_what_passes(self) -> None:
        turn = self._turn
        known = failures.unresolved(turn)
        self._dismissed = {each.key for each in known if each.state is FindingState.DISMISSED}
        wider = list(self._resolver.beyond_the_ranges(self._available))
        names = list(dict.fromkeys(each.name for each in self._available if each.key not in self._dismissed))
        if names:
            self._base = self._attempts.check_base()
        culprits = Sieve(self._attempt, self._probe).sift(names)
        self._attempts.tracker.end_attempts()
        broken = {each: culprits[each.name] for each in self._available if each.name in culprits}
        failures.store(turn, _reports(broken, wider))
        held = [each for each in self._available if each in broken or each.key in self._dismissed]
        if not any_has(turn.run.warnings, Effect.RESOLVES_NOTHING):
            gone = {each.key for each in known if each.key.startswith(UPDATE)}
            gone -= {each.key for each in (*wider, *held)}
            failures.resolve(turn, gone, "It is no longer held back.")
        agent.begin(turn)
        self._answer(held)

    def make_one(self, key: str) -> str | None:
        """Makes the update of a finding. Returns what to tell the agent, or None if it needs none."""
        turn, resolver, attempts = self._turn, self._resolver, self._attempts
        name, version = _release(key)
        # A later release stands in for the finding's, but the range is widened only if it must be.
        in_range = [each for each in self._available if each.name == name and rank(each.new) >= rank(version)]
        wanted = in_range or [
            each for each in resolver.beyond_the_ranges(self._available) if each.name == name
        ]
        attempts.check_base()
        failed = resolver.make(wanted, widening=not in_range)
        if not (failed or resolver.made()):
            raise RunFailed(Reason.SETUP_FAILED, f"No update of {name} can be made on today's base.")
        has_agent = any(
            each.ready and each.id == turn.definition.agent for each in agents.available(turn.ctx)
        )
        broken = (
            {UPDATE: failed.whole_output} if failed else attempts.keep_unless_broken(or_to_mend=has_agent)
        )
        if broken and not has_agent:
            raise RunFailed(
                Reason.AGENT_UNAVAILABLE,
                f"{wanted[0]} breaks {listed(_named(broken))}, and no agent is ready to mend that. "
                "Settings says what each one needs. Then choose Fix This again.",
            )
        self._answer(())
        attempts.tracker.fall_back_to(None)
        if not broken:
            agent.begin(turn)
            return None
        told = failures.for_agent(attempts.checker, broken)
        return f"Dawnrun has updated {name} in your files. Keep that, and make the project pass. {told}"

    def _attempt(self, names: list[str]) -> Failure:
        return self._make(names) or self._attempts.keep_unless_broken()

    def _probe(self, broken: Collection[str], names: list[str]) -> Failure:
        checker, base = self._attempts.checker, self._base
        if failure := self._make(names):
            return failure
        if failed_setup := checker.of_setup(setup.on_other_files(self._turn, checker.directory)):
            return failed_setup.failed_steps
        tests = [name for name in broken if name in base.tests]
        only = tests if checker.can_choose_tests(base, tests) else ()
        results = checker.run(only) if tests or CHECK in broken else checker.with_lint(Results())
        errors = {name: results.tests[name].error for name in results.failing_tests}
        return {name: error for name, error in {**errors, **results.failed_steps}.items() if name in broken}

    def _make(self, names: Collection[str]) -> Failure:
        self._turn.transcript.notice(f"Trying the update of {listed(names)}.")
        if failed := self._resolver.make([each for each in self._available if each.name in names]):
            return {UPDATE: failed.whole_output}
        needed = [str(each) for each in self._resolver.made() if each.key in self._dismissed]
        return {UPDATE: f"It needs {listed(needed)}, which you have dismissed."} if needed else {}

    def _answer(self, held: Collection[Update]) -> None:
        """Its first line is the title of the change's commit and pull request."""
        made, turn = sorted(self._resolver.made(), key=self._resolver.is_direct, reverse=True), self._turn
        raised = [each for each in made if each.is_step_up] or made
        title = f"Update {len(raised):,} dependencies" if raised else "Nothing to report: no update was made."
        rows = [f"| `{each.name}` | {each.old or 'added'} | {each.new or 'removed'} |" for each in made]
        hasty = [path for path, wait in self._resolver.waits.items() if wait is None]
        parts = [
            f"Update {raised[0].name} to {raised[0].new}" if len(raised) == 1 else title,
            held and f"Held back: {listed(map(str, held))}.",
            rows and not turn.definition.check_command and "There is no check command, so no test has run.",
            hasty and f"For {listed(hasty)}, releases younger than {WAIT_DAYS} days are not passed over.",
            rows and "\n".join(["| Package | Old | New |", "|---|---|---|", *rows]),
        ]
        turn.outcome.answer = "\n\n".join(str(part) for part in parts if part)
        turn.outcome.is_quiet = not made
        turn.transcript.say("message", turn.outcome.answer)


def to_fix(turn: LiveTurn) -> str | None:
    """Returns the key of the update that Fix This started the run for."""
    for finding in failures.being_fixed(turn):
        # Another agent may begin a key in the same way.
        if finding.key.startswith(f"{UPDATE}:") and FIX_THIS in finding.body:
            return finding.key
    return None


def require_kept(turn: LiveTurn, directory: WorkingDirectory, key: str) -> None:
    """Fails a fix whose agent has gone back to an older version, with which any check would pass."""
    name, version = _release(key)
    made = Resolver(Checker(turn, directory)).made()
    if not any(each.name == name and (not each.new or rank(each.new) >= rank(version)) for each in made):
        cause = f"The change no longer updates {name} to {version}, so it fixes nothing."
        raise RunFailed(Reason.CHECK_FAILED, f"{cause} Read the agent's answer, or dismiss the finding.")


def _release(key: str) -> tuple[str, str]:
    name, _, version = key.removeprefix(f"{UPDATE}:").rpartition("@")
    return name, version


def _named(failure: Failure) -> list[str]:
    return [f"the {name} command" if name in (UPDATE, SETUP, CHECK) else name for name in failure]


def _reports(broken: Mapping[Update, Failure], wider: Collection[Update]) -> Iterator[Report]:
    for update, failure in broken.items():
        named = _named(failure)
        errors = (f"`{name}`\n\n{failures.as_code(error)}" for name, error in failure.items())
        yield Report(
            key=update.key,
            severity=Severity.MEDIUM,
            title=f"{update} breaks {named[0] if len(named) == 1 else counted(len(named), 'test')}",
            body="\n\n".join([f"{update.old} is kept. {FIX_THIS}", *errors]),
            path=update.lock.path,
        )
    for update in wider:
        yield Report(
            key=update.key,
            severity=Severity.LOW,
            title=f"{update} needs a wider range",
            body=f"{update.old} is locked, and the declared ranges keep {update.new} out. {FIX_THIS}",
            path=update.lock.path,
        )
