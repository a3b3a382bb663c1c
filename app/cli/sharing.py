"""`dawnrun import` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.lookup import NAME_HELP, complete_name, connect, connect_to_change, find_automation
from app.cli.terminal import AsJson, Exit, answer, remark, say
from app.core.blueprints import SUFFIX, Blueprint
from app.core.problems import Conflict, Invalid
from app.library.templates import read_blueprint_file

if TYPE_CHECKING:
    from app.system.client import Client


def import_files(
    files: Annotated[list[Path], typer.Argument(readable=False, help="The .automation.md files.")],
    agent: Annotated[str, typer.Option(help="The agent that runs them.")],
    workspace: Annotated[Path | None, typer.Option(help="The folder they run in; Chat by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Import blueprints, disabled. If one cannot be read, none is imported."""
    client, blueprints = connect_to_change(), [_read(file) for file in files]
    target = {"agent": agent, "workspace": workspace and str(workspace.expanduser().absolute())}
    saved = []
    for blueprint in blueprints:
        trigger = blueprint.trigger.model_dump(mode="json")
        fields = {"name": blueprint.name, "prompt": blueprint.prompt, "trigger": trigger}
        saved.append(automation := client.change("POST", "/automations", fields | target).json())
        (remark if as_json else say)(f"Imported {automation['name']} as id:{automation['id']}, disabled.")
    if as_json:
        answer(saved, "", as_json=True)


def export(
    name: Annotated[str | None, typer.Argument(help=NAME_HELP, autocompletion=complete_name)] = None,
    folder: Annotated[
        Path | None, typer.Option("--all", metavar="DIR", help="Write every automation into this folder.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="With --all, replace files that differ.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print an automation's blueprint, or write them all into a folder."""
    if folder is not None and name is None:
        _export_all(connect(), folder, force=force, as_json=as_json)
    elif name is not None and folder is None:
        client = connect()
        stem, text = _blueprint_of(client, find_automation(client, name)["id"])
        if as_json or sys.stdout.isatty():
            answer({"file_name": stem + SUFFIX, "text": text}, text.removesuffix("\n"), as_json=as_json)
        else:
            typer.echo(text.encode(), nl=False)
    else:
        raise typer.BadParameter("Give either an automation's name or --all DIR.")


def _read(file: Path) -> Blueprint:
    try:
        return read_blueprint_file(file)
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Check the path.") from None


def _blueprint_of(client: "Client", automation_id: int) -> tuple[str, str]:
    response = client.fetch(f"/automations/{automation_id}/export")
    file_name = response.headers["content-disposition"].split('"')[1]
    return file_name.removesuffix(SUFFIX), response.text


def _export_all(client: "Client", folder: Path, *, force: bool, as_json: bool) -> None:
    automations, files = list(client.each("/automations")), dict[Path, bytes]()
    for automation in automations:
        try:
            stem, text = _blueprint_of(client, automation["id"])
        except Conflict as refusal:
            remark(f"{automation['name']} is left out. {refusal}")
            continue
        while folder / (stem + SUFFIX) in files:
            stem += f"-{automation['id']}"
        files[folder / (stem + SUFFIX)] = text.encode()
    _write(folder, files, force=force)
    paths = [str(path) for path in files]
    answer(paths, "\n".join(paths) or "There is nothing to export.", as_json=as_json)
    if len(files) < len(automations):
        raise typer.Exit(Exit.FAILED)


def _write(folder: Path, files: dict[Path, bytes], *, force: bool) -> None:
    try:
        for path, content in files.items():
            if not force and path.exists() and path.read_bytes() != content:
                raise Conflict(
                    f"{path} holds something else, so nothing was written. Move it, or add --force."
                )
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise Invalid(
            f"{error.filename} cannot be written: {error.strerror}. Choose another folder."
        ) from None
