"""The data of the releases that had the `writes` sandbox moves to `strict` or `off`, on both databases."""

import json

import pytest

pytestmark = pytest.mark.both_databases


def setting(table, id, **fields):
    return f"UPDATE {table} SET config = json_patch(config, '{json.dumps(fields)}') WHERE id = {id}"


def each(api, path, field):
    return [item[field] for item in sorted(api.read(path)["items"], key=lambda item: item["id"])]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_automations_become_strict_or_off_and_old_runs_say_what_they_had(upgraded, release):
    with upgraded(
        release,
        setting("automation", 2, permission="full"),
        setting("run", 2, permission="full"),
        "UPDATE run SET enforced = NULL WHERE id = 2",
        "UPDATE run SET enforced = 0 WHERE id = 3",
    ) as api:
        assert each(api, "/automations", "sandbox")[:3] == ["strict", "off", "strict"]
        assert each(api, "/automations", "resume")[:3] == [False] * 3
        assert not any(each(api, "/automations", "follow_upstream"))
        assert each(api, "/runs", "sandbox")[:4] == [None, "off", "off", "writes"]
        assert "sandbox for writes only" in api.get(f"{api.url}/runs/4").text

        (notice,) = api.read("/inbox")["notices"]
        strict, _, off = notice["message"].partition("sandbox off")
        assert ("Digest, Fix" in strict, off) == (True, ": Review.")
        api.delete("/inbox/notices/upgraded_sandboxes").raise_for_status()
        assert api.read("/inbox")["notices"] == []


def test_what_was_strict_already_stays_so_and_is_not_in_the_notice(upgraded):
    with upgraded(
        "0.2.0", setting("automation", 3, sandbox="strict"), setting("run", 4, sandbox="strict")
    ) as api:
        assert each(api, "/automations", "sandbox") == ["strict"] * 5
        assert each(api, "/automations", "resume") == [False, False, False, False, True]
        assert api.read("/runs/4")["sandbox"] == "strict"
        assert "Digest, Review, Audit, Mend." in api.read("/inbox")["notices"][0]["message"]
