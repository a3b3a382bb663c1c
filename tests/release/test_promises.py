"""Every later release opens what an earlier one stored, and honours programs written against it."""

import copy
import json
import re
import shutil
from datetime import timedelta

import pytest

from app.context import open_context
from app.server import build_app
from app.system.settings import load_settings
from tests.release.promises import (
    RELEASES,
    api_breaks,
    api_names,
    command_line,
    everything_stored,
    lost,
    setting_names,
)
from tests.support.clock import FRIDAY_NOON, FakeClock
from tests.support.servers import serving

RECORDED_AT = FRIDAY_NOON + timedelta(days=3)

each_release = pytest.mark.parametrize(
    "release", sorted(each.parent.name for each in RELEASES.glob("*/data"))
)


def promised(release, name):
    return json.loads((RELEASES / release / f"{name}.json").read_text())


@each_release
def test_its_data_folder_opens_whole_with_unread_runs_unread_and_their_diffs(
    release, tmp_path, clean_machine
):
    home = shutil.copytree(RELEASES / release / "data", tmp_path / "data")
    stored = promised(release, "stored")

    with open_context(load_settings(home), FakeClock(RECORDED_AT)) as ctx, serving(ctx) as api:
        losses = lost(stored, everything_stored(api))
        assert [where for where in losses if not re.fullmatch(r"/automations/\d+/sandbox", where)] == []

        inbox = api.get(f"{api.url}/inbox").text
        assert [id for id, run in stored["runs"].items() if f'id="run-{id}"' in inbox] == ["2", "3", "4"]
        assert "+fixed" in api.get(f"{api.url}/runs/4/changes").text
        assert "<strong>Done.</strong>" in api.get(f"{api.url}/runs/3").text


@each_release
def test_its_api_is_still_honoured(release, ctx):
    assert api_breaks(promised(release, "api"), api_names(build_app(ctx).openapi())) == []


@each_release
def test_its_commands_and_settings_are_still_there(release):
    now = command_line()
    for command, before in promised(release, "command-line").items():
        assert before.keys() <= now[command].keys(), command
        assert all(before.get(name) for name, required in now[command].items() if required), command
    assert set(promised(release, "settings")) <= set(setting_names())


def test_a_break_in_the_api_is_noticed_and_another_default_is_none(ctx):
    document = build_app(ctx).openapi()

    def breaks_of(spoil):
        spoilt = copy.deepcopy(document)
        spoil(spoilt["paths"], spoilt["components"]["schemas"])
        return api_breaks(promised("0.1.0", "api"), api_names(spoilt))

    assert breaks_of(lambda paths, _: paths.pop("/api/v1/templates"))
    assert breaks_of(lambda paths, _: paths["/api/v1/runs"]["get"]["parameters"][0].update(required=True))
    assert breaks_of(lambda paths, _: paths["/api/v1/automations"]["post"]["responses"].pop("201"))
    assert breaks_of(lambda _, schemas: schemas["RunOut"]["properties"].pop("output"))
    assert breaks_of(lambda _, schemas: schemas["TemplateOut"]["properties"].pop("description"))
    assert breaks_of(lambda _, schemas: schemas["Reason"]["enum"].remove("missed"))
    assert breaks_of(lambda _, schemas: schemas["NewAutomation"].update(required=["name"]))
    assert not breaks_of(
        lambda _, schemas: schemas["NewAutomation"]["properties"]["retries"].update(default=0)
    )
