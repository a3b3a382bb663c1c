from typing import Annotated

import typer


def worker(
    host: Annotated[str, typer.Option(metavar="NAME", help="Workers that share a name split its work.")],
    lease: Annotated[
        int,
        typer.Option(min=2, max=86_400, metavar="SECONDS", help="Out of touch this long, its runs are lost."),
    ] = 60,
) -> None:
    """Carry out the runs of a host. Needs the setting database_url."""
    from app.system.settings import load_settings
    from app.worker.main import run_worker

    run_worker(host, load_settings(), lease_seconds=lease)
