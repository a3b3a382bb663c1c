"""`dawnrun run`, `logs` and `stop`."""

from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.lookup import (
    RUN_HELP,
    Name,
    complete_name,
    connect,
    connect_to_change,
    find_automation,
    find_run,
)
from app.cli.session import Printer, is_busy, outcome_of, print_json, read_session
from app.cli.terminal import AsJson, Exit, answer, remark, warn

if TYPE_CHECKING:
    from app.system.client import Json

OUTCOMES = {
    "completed": Exit.DONE,
    "failed": Exit.FAILED,
    "cancelled": Exit.STOPPED,
    "skipped": Exit.SKIPPED,
}
WhichRun = typer.Argument(help=RUN_HELP, autocompletion=complete_name)


def run_now(
    name: Name,
    wait: Annotated[bool, typer.Option("--wait", help="Stream the session; exit by its outcome.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run an automation now, also a disabled one."""
    client = connect_to_change()
    response = client.change("POST", f"/automations/{find_automation(client, name)['id']}/runs")
    run = response.json()
    began = (
        f"Started run {run['id']}." if response.status_code == 201 else f"Run {run['id']} is already active."
    )
    if not wait:
        answer(run, began, as_json=as_json)
        return
    remark(began)
    with Printer() as printer:
        run = read_session(client, run["id"], (lambda _: None) if as_json else printer.show, follow=True)
    if as_json:
        print_json(run)
    _report(run)
    raise typer.Exit(OUTCOMES[run["status"]])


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
    _report(found)


def stop(run: Annotated[str, WhichRun], as_json: AsJson = False) -> None:
    """Stop a run. What it has already done is not undone."""
    client = connect_to_change()
    before = find_run(client, run)
    after = client.change("POST", f"/runs/{before['id']}/stop").json()
    words = f"Stopping run {after['id']}." if is_busy(before) else f"Run {after['id']} had already ended."
    answer(after, words, as_json=as_json)


def _report(run: "Json") -> None:
    reason = f" ({run['reason']})" if run["reason"] else ""
    fixed = (
        "The check failed before, and passes now."
        if run["checked"] and run["check_before"] == "failed"
        else ""
    )
    remark(f"Run {run['id']}: {outcome_of(run)}{reason}. {run['message'] or fixed}".rstrip())
    for warning in run["warnings"]:
        warn(warning["message"])
