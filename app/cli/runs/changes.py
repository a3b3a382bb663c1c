"""`dawnrun diff`, and `dawnrun change apply`, `keep` and `discard`."""

import sys
from typing import Annotated

import typer

from app.cli.completion import complete_change
from app.cli.lookup import RUN_HELP, automation_ids, find_run, is_number
from app.cli.runs.session import report
from app.cli.terminal import AsJson, answer, escape_controls, remark
from app.core.problems import NotFound
from app.core.text.formatting import counted
from app.system.client import Client, Json, connect, connect_to_change

COLOURS = {"+": "green", "-": "red", "@": "cyan"}

commands = typer.Typer(help="Apply, keep or discard a run's change.", no_args_is_help=True)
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
def apply(
    run: Change,
    paths: Annotated[list[str] | None, typer.Argument(help="Only these files of the change.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the change to the workspace's files. Nothing is staged or committed."""
    run_id, applied = _act(run, "apply", {"paths": paths} if paths else None)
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
def discard(run: Change, as_json: AsJson = False) -> None:
    """Throw the change away."""
    run_id, discarded = _act(run, "discard")
    answer(discarded, f"Discarded the change of run {run_id}.", as_json=as_json)


def _act(typed: str, action: str, body: Json | None = None) -> tuple[int, Json]:
    client = connect_to_change()
    run_id = _run_to_review(client, typed)["id"]
    return run_id, client.change("POST", f"/runs/{run_id}/{action}", body).json()


def _run_to_review(client: Client, typed: str | None) -> Json:
    """A name means the run whose change waits for review, and only failing that the latest."""
    if typed is not None and is_number(typed):
        return find_run(client, typed)
    ids, rows = automation_ids(client, typed), client.each("/inbox", section="changes")
    waiting = [row for row in rows if typed is None or row["automation_id"] in ids]
    if (count := sum(row["count"] for row in waiting)) > 1:
        newest = ", ".join(f"{row['run_id']} for {row['automation_name']}" for row in waiting)
        raise NotFound(f"{count} changes wait for review. Give a run's number, such as {newest}.")
    return find_run(client, str(waiting[0]["run_id"]) if waiting else typed)
