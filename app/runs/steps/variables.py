"""Gives a run its automation's variables and secrets."""

from app.core.runs.statuses import Reason, RunFailed
from app.runs.execution.live import LiveRun
from app.system import secret_store


def set_variables(run: LiveRun) -> None:
    stored, folder = secret_store.read_all(run.ctx.folder), run.ctx.folder
    for name in run.definition.secrets:
        if not stored.get(name):
            raise RunFailed(
                Reason.SETUP_FAILED,
                f"The secret {name} has no value on this host. Add it in Settings, "
                f"or on a worker write it to {folder.secrets / name}.",
            )
    run.environment |= {**run.definition.env, **{name: stored[name] for name in run.definition.secrets}}
