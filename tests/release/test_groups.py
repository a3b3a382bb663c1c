"""The groups and the plugins from git that release 0.2.0 stored open whole, on both databases."""

import json
from hashlib import sha256

import pytest
from sqlmodel import select

from app.store.tables import PluginCopy, Run

pytestmark = pytest.mark.both_databases

FOLDER = "/data/plugins/1a2b3c4d/tools/review"


def member(id, group_id, workspace, **fields):
    """A copy of the record's first automation, as 0.2.0 saved a member."""
    usual = {"name": group_id or "lint", "enabled": False, "trigger": {"kind": "manual"}}
    patch = json.dumps(usual | fields | {"workspace": workspace})
    group = f"'{group_id}'" if group_id else "NULL"
    return (
        "CREATE TEMP TABLE copy AS SELECT * FROM automation WHERE id = 1;"
        f"UPDATE copy SET id = {id}, group_id = {group}, workspace = '{workspace}', enabled = 0, file = NULL,"
        f" config = json_patch(json_remove(config, '$.trigger'), '{patch}');"
        "INSERT INTO automation SELECT * FROM copy; DROP TABLE copy"
    )


def test_a_group_gets_the_settings_that_most_members_have(upgraded, tmp_path):
    new, old, web, docs = folders = [tmp_path / name for name in ("new/api", "old/api", "web", "docs")]
    for folder in folders:
        folder.mkdir(parents=True)
    plain = {"prompt": "For all", "isolation": "folder", "only_if_new_commits": False}
    with upgraded(
        "0.2.0",
        member(11, "lint", str(new), **plain | {"prompt": "Only here"}),
        member(12, "lint", str(old), **plain, retries=5),
        member(13, "lint", str(web), **plain),
        member(14, None, str(docs), **plain),
        *(
            member(
                id + 10,
                "fix",
                str(folder),
                isolation="worktree",
                check_command=f"check {id}",
                trigger={"kind": "after", "automation_id": id},
            )
            for id, folder in ((11, new), (13, web))
        ),
    ) as api:
        lint, fix = api.read("/groups/lint"), api.read("/groups/fix")
        assert [(each["title"], each["own_fields"]) for each in lint["members"]] == [
            ("lint (new/api)", ["prompt"]),
            ("lint (old/api)", ["retries"]),
            ("lint (web)", []),
        ]
        assert (lint["settings"]["prompt"], fix["settings"]["check_command"]) == ("For all", "(detected)")
        assert [each["own_fields"] for each in fix["members"]] == [[], []]
        assert "After lint completes" in api.get(f"{api.url}/groups/fix").text

        added = api.patch("/groups/lint", json={"workspaces": [*map(str, folders)]}).json()
        assert [each["id"] for each in added["members"]] == [11, 12, 13, 14]


def test_a_plugin_from_git_is_known_by_its_address_and_keeps_its_data(upgraded):
    address, naming = (
        "git:example.com/team/tools#review",
        f"json_set(config, '$.plugins', json_array('{FOLDER}'))",
    )
    with upgraded(
        "0.2.0",
        f"INSERT INTO plugin_source (location, enabled, added, git_url, checkout) VALUES ('{FOLDER}', 1, 1, "
        "'https://example.com/team/tools.git', '/data/plugins/1a2b3c4d/tools')",
        f"INSERT INTO plugin_copy VALUES (1, '{FOLDER}', 'review', 'f', x'00')",
        f"UPDATE automation SET config = {naming} WHERE id = 1",
        f"UPDATE run SET config = {naming} WHERE id = 1",
    ) as api:
        assert [each["location"] for each in api.read("/plugins")["items"]] == [address]
        assert api.read("/automations/1")["plugins"] == [address]
        with api.ctx.db.read() as tx:
            assert tx.get(Run, 1).definition.plugins == (address,)
            copy = tx.exec(select(PluginCopy)).one()
        assert (copy.location, copy.key) == (address, sha256(FOLDER.encode()).hexdigest()[:12])
