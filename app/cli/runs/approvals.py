"""`dawnrun approve` and `deny`."""

from typing import Annotated

import typer

from app.cli.completion import complete_approval
from app.cli.connecting import connect_to_change
from app.cli.terminal import AsJson, answer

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
