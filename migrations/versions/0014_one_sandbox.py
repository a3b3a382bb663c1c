"""Stored settings name one of today's sandboxes, and each run records the one that it had."""

import json
from functools import lru_cache

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

BATCH = 5000
CONFIGS = ("config", "file_draft", "file_config")
# Release 0.1.0 stored none of these fields, and their defaults have changed since.
EARLIER_DEFAULTS = {"sandbox": "writes", "resume": False, "follow_upstream": False}

automation = sa.table("automation", sa.column("id"), *map(sa.column, CONFIGS))
run = sa.table("run", *map(sa.column, ("id", "config", "sandbox")), sa.column("enforced", sa.Boolean))
preference = sa.table("preference", sa.column("name"), sa.column("value", sa.JSON))


def upgrade() -> None:
    op.add_column("run", sa.Column("sandbox", sa.String(), nullable=True))
    _upgrade_automations(op.get_bind())
    _upgrade_runs(op.get_bind())
    op.drop_column("run", "enforced")


def _upgrade_automations(db: sa.Connection) -> None:
    moved = []
    for row in db.execute(sa.select(automation).order_by(automation.c.id)).mappings().all():
        configs = {name: _upgraded(row[name])[0] for name in CONFIGS if row[name]}
        db.execute(automation.update().where(automation.c.id == row["id"]).values(configs))
        if _upgraded(row["config"])[1] == "writes":
            moved.append(row["id"])
    if moved:
        db.execute(preference.insert().values(name="upgraded_sandboxes", value=moved))


def _upgrade_runs(db: sa.Connection) -> None:
    last = 0
    while rows := db.execute(sa.select(run).where(run.c.id > last).order_by(run.c.id).limit(BATCH)).all():
        changes = []
        for row in rows:
            config, sandbox = _upgraded(row.config)
            changes.append({"run": row.id, "new": config, "had": _sandbox_had(sandbox, row.enforced, config)})
        values = {"config": sa.bindparam("new"), "sandbox": sa.bindparam("had")}
        db.execute(run.update().where(run.c.id == sa.bindparam("run")).values(values), changes)
        last = rows[-1].id


def _sandbox_had(asked_for: str | None, enforced: bool | None, config: str) -> str | None:
    """`enforced` is null under `full`, and for a run that started no process."""
    if enforced is None:
        return "off" if '"sandbox":"off"' in config else None
    return asked_for if enforced else "off"


@lru_cache(maxsize=1024)
def _upgraded(config: str) -> tuple[str, str | None]:
    """Returns the new settings and the sandbox that the old ones named. Damaged ones stay as they are."""
    try:
        fields = EARLIER_DEFAULTS | json.loads(config)
    except (ValueError, TypeError):
        return config, None
    runs_nothing_here = fields.get("cloud") or (
        fields.get("agent") == "copilot-cloud" and not fields.get("gate_command")
    )
    before = None if runs_nothing_here else fields["sandbox"]
    fields["sandbox"] = "off" if fields.get("permission") == "full" else "strict"
    if fields.get("cloud"):
        # They do not apply there, and so must have today's defaults.
        fields |= {"resume": True, "follow_upstream": True}
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")), before
