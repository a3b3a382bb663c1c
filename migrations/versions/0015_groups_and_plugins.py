"""A group has settings of its own, and a plugin from git is known by its address."""

import json
import os
from collections import Counter, defaultdict
from contextlib import suppress
from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.core.groups import folder_labels
from app.library.installs import address_of

revision = "0015"
down_revision = "0014"

Row = dict[str, Any]


def upgrade() -> None:
    op.add_column("plugin_source", sa.Column("folder", sa.String(), nullable=False, server_default=""))
    op.add_column("plugin_copy", sa.Column("key", sa.String(), nullable=False, server_default=""))
    _address_plugins(op.get_bind())

    op.add_column("automation", sa.Column("former_group_id", sa.String(), nullable=True))
    op.add_column("automation", sa.Column("label", sa.String(), nullable=True))
    settings = op.create_table(
        "group_settings",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("needs_review", sa.Boolean(), nullable=False),
        sa.Column("follows_group", sa.String(), nullable=True),
        sa.Column("config", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_group_settings"),
    )
    _settle_groups(op.get_bind(), settings)


def _address_plugins(db: sa.Connection) -> None:
    op.execute("UPDATE plugin_source SET folder = location")
    # What a plugin has stored from run to run is in a folder of this name.
    for location in db.scalars(sa.text("SELECT DISTINCT location FROM plugin_copy")).all():
        keyed = {"key": sha256(location.encode()).hexdigest()[:12], "location": location}
        db.execute(sa.text('UPDATE plugin_copy SET "key" = :key WHERE location = :location'), keyed)
    query = "SELECT location, git_url, checkout FROM plugin_source WHERE checkout IS NOT NULL ORDER BY 1"
    # Of a plugin that was installed twice, one goes on being known by its folder.
    folders = {
        address_of(url, os.path.relpath(folder, os.path.realpath(checkout))): folder
        for folder, url, checkout in db.execute(sa.text(query))
    }
    for address, folder in folders.items():
        for table in ("plugin_source", "plugin_copy"):
            moved = {"new": address, "old": folder}
            db.execute(sa.text(f"UPDATE {table} SET location = :new WHERE location = :old"), moved)
        # `file_draft` stays, since the file still names the folder.
        for table, column in (("automation", "config"), ("automation", "file_config"), ("run", "config")):
            _rename_plugin(
                db, sa.table(table, sa.column("id"), sa.column(column, sa.String)), folder, address
            )


def _rename_plugin(db: sa.Connection, table: sa.TableClause, folder: str, address: str) -> None:
    row_id, column = table.c
    naming = column.contains(json.dumps(folder, ensure_ascii=False), autoescape=True)
    for each, config in db.execute(sa.select(table).where(naming)).all():
        if fields := _read(config):
            fields["plugins"] = [address if one == folder else one for one in fields.get("plugins", ())]
            db.execute(table.update().where(row_id == each).values({column: _written(fields)}))


def _settle_groups(db: sa.Connection, settings: sa.Table) -> None:
    # The least edited come first, and so decide where members are evenly split.
    query = "SELECT id, group_id, workspace, needs_review, name, config FROM automation ORDER BY revision, id"
    rows = {row.id: row._asdict() | {"fields": _read(row.config)} for row in db.execute(sa.text(query))}
    groups, alone = defaultdict[str, list[Row]](list), list[Row]()
    for row in rows.values():
        (groups[row["group_id"]] if row["group_id"] else alone).append(row)
    for group_id, members in groups.items():
        if not (readable := [each for each in members if each["fields"]]):
            db.execute(
                sa.text("UPDATE automation SET group_id = NULL WHERE group_id = :id"), {"id": group_id}
            )
            continue
        fields = _shared_fields([each["fields"] for each in readable])
        row = {
            "id": group_id,
            "revision": 1,
            "needs_review": any(each["needs_review"] for each in members),
            "follows_group": _followed_group(fields, readable, rows),
            "config": _written(fields),
        }
        db.execute(settings.insert().values(row))
        former = [each for each in alone if _was_removed(each, fields, members)]
        alone = [each for each in alone if each not in former]
        _label(db, group_id, [*members, *former])


def _shared_fields(members: list[Row]) -> Row:
    """Returns each field's commonest value, and leaves to each folder what they took from their own."""
    shared = {name: _commonest([each.get(name) for each in members]) for name in members[0]}
    varying = {name for name in shared if any(each.get(name) != shared[name] for each in members)}
    commands = {"setup_command", "check_command"}
    if shared.get("isolation", "folder") != "folder" and varying & commands:
        shared |= {name: "(detected)" for name in commands if name in varying or not shared.get(name)}
    if "base_branch" in varying:
        shared["base_branch"] = None
    triggers = [each["trigger"] for each in members]
    own = {"repository": ""} if len({each.get("repository") for each in triggers} - {None}) > 1 else {}
    trigger = _commonest([each | own if "repository" in each else each for each in triggers])
    return shared | {"trigger": trigger, "workspace": None}


def _followed_group(fields: Row, members: list[Row], rows: dict[int, Row]) -> str | None:
    """Returns the group in which most members follow the automation of their own folder."""
    sources = ((each, rows.get(each["fields"]["trigger"].get("automation_id"))) for each in members)
    groups = [
        source["group_id"] if source and source["workspace"] == each["workspace"] else None
        for each, source in sources
    ]
    return _commonest(groups) if fields["trigger"]["kind"] == "after" else None


def _was_removed(row: Row, group: Row, members: list[Row]) -> bool:
    """A folder that was removed left a disabled automation with the group's name and prompt."""
    is_alike = all(row["fields"].get(name) == group[name] for name in ("name", "prompt"))
    is_elsewhere = row["workspace"] not in (None, *(each["workspace"] for each in members))
    return is_alike and is_elsewhere and not row["fields"]["enabled"]


def _label(db: sa.Connection, group_id: str, everyone: list[Row]) -> None:
    labels = folder_labels({each["workspace"] for each in everyone})
    update = sa.text(
        "UPDATE automation SET label = :label, name = :name, sort_name = :sort, former_group_id = :former "
        "WHERE id = :id"
    )
    for each in everyone:
        label, former = labels[each["workspace"]], None if each["group_id"] else group_id
        name = f"{each['fields'].get('name') or each['name'].rpartition(' (')[0]} ({label})"
        db.execute(
            update,
            {"id": each["id"], "label": label, "name": name, "sort": name.casefold(), "former": former},
        )


def _commonest(values: list[Any]) -> Any:
    return json.loads(Counter(json.dumps(each) for each in values).most_common(1)[0][0])


def _read(config: str) -> Row:
    """Returns no field for damaged settings, which stay as they are."""
    with suppress(ValueError):
        if isinstance(fields := json.loads(config), dict) and {"name", "prompt", "trigger"} <= fields.keys():
            return fields
    return {}


def _written(fields: Row) -> str:
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
