"""`dawnrun diff`, and the commands under `dawnrun change`."""

import sys
import time
from typing import Annotated

import typer

from app.cli.completion import complete_change
from app.cli.lookup import RUN_HELP, automation_ids, find_run, is_number
from app.cli.runs.session import report
from app.cli.terminal import AsJson, answer, escape_controls, remark
from app.core.problems import Conflict, NotFound
from app.core.runs.statuses import CUT_SHORT
from app.core.text.formatting import counted
from app.system.client import Client, Json, connect, connect_to_change

COLOURS = {"+": "green", "-": "red", "@": "cyan"}

commands = typer.Typer(help="Merge, apply, keep, check or discard a run's change.", no_args_is_help=True)
WhichChange = typer.Argument(help=RUN_HELP, autocompletion=complete_change)
Change = Annotated[str, WhichChange]


def diff(run: Annotated[str | None, WhichChange] = None, as_json: AsJson = False) -> None:
    """Print a run's change as a patch. By default, the one that waits for review."""
    client = connect()
    found = _run_to_review(client, run)
    patch = client.fetch(f"/runs/{found['id']}/diff").content
    if as_json:
        answer({"run_id": found["id"], "patch": patch.decode(errors="replace")}, "", as_json=True)
        return
    if sys.stdout.isatty():
        for line in escape_controls(patch.decode(errors="replace")).splitlines():
            typer.secho(line, fg=COLOURS.get(line[:1]))
    else:
        # Exactly, so that `git apply` can read it.
        typer.echo(patch, nl=False)
    if not patch:
        remark(f"Run {found['id']} has no change.")
    report(found)


@commands.command()
def merge(run: Change, as_json: AsJson = False) -> None:
    """Commit the change to its base branch, once it has passed there. Nothing is pushed."""
    run_id, merged = _act(run, "merge", asks=True)
    change = _after_its_turn(merged)
    if change["state"] != "merged":
        raise Conflict(f"Nothing was merged. `dawnrun logs {run_id}` says why.")
    answer(merged, f"Merged the change of run {run_id}. {change['reason']}", as_json=as_json)


@commands.command()
def check(run: Change, as_json: AsJson = False) -> None:
    """Run the check again on the change as it is."""
    _report_turn(_act(run, "check")[1], as_json=as_json)


@commands.command()
def refresh(run: Change, as_json: AsJson = False) -> None:
    """Move the change to today's base, and check it there."""
    _report_turn(_act(run, "refresh")[1], as_json=as_json)


@commands.command()
def propose(run: Change, as_json: AsJson = False) -> None:
    """Push the change as a branch, and open a draft pull request if the remote can."""
    opened = _act(run, "pull-request")[1]
    answer(opened, opened["url"] or f"Pushed the branch {opened['branch']}.", as_json=as_json)


@commands.command()
def apply(
    run: Change,
    paths: Annotated[list[str] | None, typer.Argument(help="Only these files of the change.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the change to the workspace's files. Nothing is staged or committed."""
    run_id, applied = _act(run, "apply", {"paths": paths} if paths else None, asks=True)
    where = applied["folder"] + (f", on {applied['branch']}" if applied["branch"] else "")
    done = "was already in" if applied["was_there"] else "is applied to"
    left = f" Still to review: {counted(applied['files_left'], 'file')}." if applied["files_left"] else ""
    answer(applied, f"The change of run {run_id} {done} {where}.{left}", as_json=as_json)


@commands.command()
def keep(run: Change, as_json: AsJson = False) -> None:
    """Commit the change to a branch of its own. Your checkout stays as it is."""
    run_id, kept = _act(run, "keep")
    answer(kept, f"Kept the change of run {run_id} as the branch {kept['branch']}.", as_json=as_json)


@commands.command()
def discard(
    run: Change,
    reason: Annotated[str | None, typer.Option(help="Why. Later runs are told.")] = None,
    as_json: AsJson = False,
) -> None:
    """Refuse the change. It is not offered again."""
    run_id, discarded = _act(run, "discard", {"reason": reason})
    answer(discarded, f"Discarded the change of run {run_id}.", as_json=as_json)


def _act(typed: str, action: str, body: Json | None = None, *, asks: bool = False) -> tuple[int, Json]:
    client = connect_to_change()
    run = _run_to_review(client, typed)
    if asks and (not run["checked"] or run["reason"] in CUT_SHORT) and sys.stdin.isatty():
        doubt = "may be half done, since the run did not finish" if run["checked"] else "is not Checked"
        typer.confirm(f"The change of run {run['id']} {doubt}. Go on?", abort=True, err=True)
    return run["id"], client.change("POST", f"/runs/{run['id']}/{action}", body).json()


def _after_its_turn(run: Json) -> Json:
    """Waits until the run is at rest, brings `run` up to date, and returns its change."""
    client = connect()
    while run["follow_up"]:
        time.sleep(0.2)
        run |= client.get(f"/runs/{run['id']}")
    change: Json = client.get(f"/runs/{run['id']}/change")
    return change


def _report_turn(run: Json, *, as_json: bool) -> None:
    change = _after_its_turn(run)
    verdict = f"{'Checked' if run['checked'] else 'Not Checked'}. {run['evidence'] or ''}"
    lines = [f"It is {change['state']}. {change['reason']}" if change["reason"] else verdict]
    answer(run, "\n".join([*lines, *(each["message"] for each in run["warnings"] or ())]), as_json=as_json)
    raise typer.Exit(not (run["checked"] or change["reason"]))


def _run_to_review(client: Client, typed: str | None) -> Json:
    """Finds a run by its number, or else the one whose change waits for review, or else the latest."""
    if typed is not None and is_number(typed):
        return find_run(client, typed)
    ids, rows = automation_ids(client, typed), client.each("/inbox", section="changes")
    waiting = [row for row in rows if typed is None or row["automation_id"] in ids]
    if (count := sum(row["count"] for row in waiting)) > 1:
        newest = ", ".join(f"{row['run_id']} for {row['automation_name']}" for row in waiting)
        raise NotFound(f"{count} changes wait for review. Give a run's number, such as {newest}.")
    return find_run(client, str(waiting[0]["run_id"]) if waiting else typed)
