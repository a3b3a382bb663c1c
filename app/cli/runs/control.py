"""`dawnrun run`, `follow-up`, `logs`, `stop`, `approve` and `deny`."""

from collections import deque
from typing import Annotated

import typer

from app.cli.completion import complete_approval
from app.cli.lookup import Name, Named, WhichRun, find_named, find_run
from app.cli.runs.session import Printer, is_busy, print_json, read_session, report
from app.cli.terminal import AsJson, Exit, answer, remark, say, text_or_input
from app.system.client import Client, Json, connect, connect_to_change

# From the worst to the best. A group exits by its worst.
OUTCOMES = {
    "failed": Exit.FAILED,
    "cancelled": Exit.STOPPED,
    "completed": Exit.DONE,
    "skipped": Exit.SKIPPED,
}
Wait = Annotated[bool, typer.Option("--wait", help="Stream the session; exit by its outcome.")]


def run_now(
    name: Name,
    given: Annotated[
        str | None, typer.Option("--input", metavar="TEXT", help="Data for this run. With -, standard input.")
    ] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Run an automation or a group now, even if disabled."""
    client = connect_to_change()
    found = find_named(client, name)
    starts = _start(client, found, None if given is None else {"input": text_or_input(given)})
    for start in starts:
        (remark if wait or as_json or not start["run"] else say)(_began(start, named=found.is_group))
    runs = [start["run"] for start in starts if start["run"]]
    if wait:
        runs = [_follow(client, run["id"], quietly=as_json) for run in runs]
    if as_json:
        answer(runs if len(starts) > 1 else runs[0], "", as_json=True)
    if len(runs) < len(starts):
        raise typer.Exit(Exit.NOT_ALLOWED)
    if wait:
        raise typer.Exit(OUTCOMES[min((run["status"] for run in runs), key=list(OUTCOMES).index)])


def follow_up(
    run: Annotated[str, WhichRun],
    prompt: Annotated[str, typer.Argument(help="What to tell its agent. With -, standard input.")],
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Continue the conversation of a run that has ended."""
    client = connect_to_change()
    run_id = find_run(client, run)["id"]
    earlier = deque(client.each(f"/runs/{run_id}/events") if wait else (), maxlen=1)
    sent = client.change("POST", f"/runs/{run_id}/follow-ups", {"prompt": text_or_input(prompt)}).json()
    if not wait:
        answer(sent, f"Sent. Follow it with `dawnrun logs {run_id} --follow`.", as_json=as_json)
        return
    ended = _follow(client, run_id, quietly=as_json, after=earlier[0]["position"] if earlier else 0)
    if as_json:
        print_json(ended)
    # A follow-up leaves the run's own status as it was.
    for turn in deque(client.each(f"/runs/{run_id}/turns"), maxlen=1):
        remark(f"The follow-up: {turn['status']}. {turn['message'] or ''}".rstrip())
        raise typer.Exit(OUTCOMES[turn["status"]])


def logs(
    run: Annotated[str | None, WhichRun] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's session. By default, the latest run's."""
    client = connect()
    run_id = find_run(client, run)["id"]
    with Printer() as printer:
        found = read_session(client, run_id, print_json if as_json else printer.show, follow=follow)
    report(found)


def stop(run: Annotated[str, WhichRun], as_json: AsJson = False) -> None:
    """Stop a run. What it has already done is not undone."""
    client = connect_to_change()
    before = find_run(client, run)
    after = client.change("POST", f"/runs/{before['id']}/stop").json()
    words = f"Stopping run {after['id']}." if is_busy(before) else f"Run {after['id']} had already ended."
    answer(after, words, as_json=as_json)


def _start(client: Client, found: Named, body: Json | None) -> list[Json]:
    """Returns what Run All answers for each member, also for a single automation."""
    response = client.change("POST", f"{found.path}/runs", body)
    if found.is_group:
        return list(response.json()["members"])
    return [
        {"name": found.automations[0]["title"], "run": response.json(), "is_new": response.status_code == 201}
    ]


def _began(start: Json, *, named: bool) -> str:
    prefix = f"{start['name']}: " if named else ""
    if not (run := start["run"]):
        return prefix + str(start["refusal"])
    return prefix + (
        f"Started run {run['id']}." if start["is_new"] else f"Run {run['id']} is already active."
    )


def _follow(client: Client, run_id: int, *, quietly: bool, after: int = 0) -> Json:
    with Printer() as printer:
        show = (lambda _: None) if quietly else printer.show
        run = read_session(client, run_id, show, follow=True, position=after)
    report(run)
    return run


Approval = Annotated[
    int,
    typer.Argument(min=1, help="Its number, as `dawnrun inbox` shows it.", autocompletion=complete_approval),
]


def approve(
    approval: Approval,
    always: Annotated[bool, typer.Option("--always", help="Allow it in later runs too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Allow what a run is waiting to do."""
    _decide(approval, "always" if always else "allow", "Allowed", as_json=as_json)


def deny(approval: Approval, as_json: AsJson = False) -> None:
    """Refuse what a run is waiting to do. The run goes on without it."""
    _decide(approval, "deny", "Denied", as_json=as_json)


def _decide(approval: int, decision: str, done: str, *, as_json: bool) -> None:
    answered = connect_to_change().change("POST", f"/approvals/{approval}", {"decision": decision}).json()
    later = ", and in later runs" if decision == "always" else ""
    answer(answered, f"{done} `{answered['subject']}` in run {answered['run_id']}{later}.", as_json=as_json)
