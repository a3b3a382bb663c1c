"""`dawnrun import` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.lookup import Named, WhichName, find_named
from app.cli.terminal import AsJson, Exit, answer, remark, say
from app.core.blueprints import SUFFIX, Blueprint
from app.core.problems import Conflict, Invalid
from app.library.files import read_blueprint_file
from app.system.client import Client, connect, connect_to_change

# Each file's text by its name, and each automation that has no file, with the cause.
Exported = tuple[dict[str, str], list[tuple[str, str]]]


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
    for file, blueprint in zip(files, blueprints, strict=True):
        for warning in blueprint.warnings:
            remark(f"{file}: {warning}")
        trigger = blueprint.trigger.model_dump(mode="json")
        fields = {"name": blueprint.name, "prompt": blueprint.prompt, "trigger": trigger}
        saved.append(automation := client.change("POST", "/automations", fields | target).json())
        (remark if as_json else say)(f"Imported {automation['name']} as id:{automation['id']}, disabled.")
    if as_json:
        answer(saved, "", as_json=True)


def export(
    name: Annotated[str | None, WhichName] = None,
    folder: Annotated[
        Path | None, typer.Option("--all", metavar="DIR", help="Write every automation into this folder.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Every setting, as files for `apply`.")] = False,
    force: Annotated[bool, typer.Option("--force", help="With --all, replace files that differ.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a blueprint, or write them all into a folder."""
    if (name is None) == (folder is None):
        raise typer.BadParameter("Give either an automation's name or --all DIR.")
    client = connect()
    wanted = (
        [find_named(client, name)]
        if name is not None
        else [Named(f"/automations/{each['id']}", [each]) for each in client.each("/automations")]
    )
    files, left_out = (_whole_files if full else _blueprints)(client, wanted)
    if folder is not None:
        for title, why in left_out:
            remark(f"{title} is left out. {why}")
        _write(folder, paths := {folder / each: text.encode() for each, text in files.items()}, force=force)
        answer(
            [*map(str, paths)], "\n".join(map(str, paths)) or "There is nothing to export.", as_json=as_json
        )
        raise typer.Exit(Exit.FAILED if left_out else Exit.DONE)
    if left_out:
        raise Conflict(left_out[0][1])
    file_name, text = files.popitem()
    if as_json or sys.stdout.isatty():
        answer({"file_name": file_name, "text": text}, text.removesuffix("\n"), as_json=as_json)
    else:
        typer.echo(text.encode(), nl=False)


def _read(file: Path) -> Blueprint:
    try:
        return read_blueprint_file(file)
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Check the path.") from None


def _blueprints(client: Client, wanted: list[Named]) -> Exported:
    files, left_out = {}, []
    for path, (automation, *_) in wanted:
        try:
            response = client.fetch(f"{path}/export")
        except Conflict as refusal:
            left_out.append((automation["title"], str(refusal)))
            continue
        stem = response.headers["content-disposition"].split('"')[1].removesuffix(SUFFIX)
        while stem + SUFFIX in files:
            stem += f"-{automation['id']}"
        files[stem + SUFFIX] = response.text
        if notice := response.headers.get("dawnrun-notice"):
            remark(f"{stem}{SUFFIX}: {notice}")
    return files, left_out


def _whole_files(client: Client, wanted: list[Named]) -> Exported:
    export, ids = client.get("/files"), {each.automations[0]["id"] for each in wanted}
    files, left_out = (
        [each for each in export[part] if ids.intersection(each["automation_ids"])]
        for part in ("files", "left_out")
    )
    return {each["file_name"]: each["text"] for each in files}, [
        (each["name"], each["why"]) for each in left_out
    ]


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
