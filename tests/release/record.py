"""Records what a release promises: `python -m tests.release.record`, once, when its version is final.

Earlier releases' folders are never rewritten.
"""

import json
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from app.automations import editing, preferences, targets
from app.context import open_context
from app.maintenance.database import back_up
from app.runs.review import actions
from app.system.settings import load_settings
from tests.release.promises import RELEASES, api_names, command_line, everything_stored, setting_names
from tests.support import fake_agent
from tests.support.clock import FakeClock
from tests.support.environment import clean_environment
from tests.support.harness import Harness
from tests.support.repositories import commit, make_repository
from tests.support.servers import TOKEN, serving

CONFIG = f"""token = "{TOKEN}"
model = "openai:small"
max_parallel_runs = 2

[agents.mine]
command = ["mine", "--acp"]
"""


def live_a_little(dawnrun, repo):
    daily = dawnrun.create(
        "echo A finding", name="Digest", enabled=True, trigger={"kind": "daily"}, budget={"runs": 9}
    )
    editing.save_notes(dawnrun.ctx, daily.id, "Saw #4 – nothing else")
    dawnrun.clock.sleep(days=3)
    dawnrun.run_until_idle()

    steps = fake_agent.script(
        {"plan": ["Fix"]}, {"run": "git log"}, {"run": "rm x"}, {"say": "**Done.**"}, {"usd": 0.5}
    )
    cron = {"kind": "cron", "expression": "0 9 * * MON", "zone": "Europe/Oslo"}
    dawnrun.run_now(dawnrun.create(steps, name="Review", agent="mine", workspace=str(repo), trigger=cron))

    target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    dawnrun.run_now(
        dawnrun.create("echo fixed > fix.txt", name="Fix", check_command="echo 1 failed; false", **target)
    )
    finding = '{"key": "CVE-1", "severity": "high", "title": "Old zlib", "path": "go.mod", "line": 7}'
    audit = dawnrun.create(
        f"echo '{finding}' >> $DAWNRUN_FINDINGS_FILE", name="Audit", trigger={"kind": "webhook"}
    )
    after_audit = {"kind": "after", "automation_id": audit.id, "when": "finding"}
    dawnrun.create(name="Mend", trigger=after_audit, env={"LEVEL": "high"}, secrets=["DEPLOY"], resume=True)
    dawnrun.finish(targets.run_now(dawnrun.ctx, audit.id, given="Look at zlib").run)

    commit(repo, "count", "3\n")
    measure = {"measure_command": "cat count", "check_command": "test -s count", "upkeep_turns": 2}
    refused = dawnrun.run_now(dawnrun.create("echo 2 > count", name="Lower", **measure, **target))
    actions.discard(dawnrun.ctx, refused.id, "Two is too few.")
    preferences.change(dawnrun.ctx, retention_days=30, budget={"usd": 5})


def record(scratch, release):
    (home := scratch / "data").mkdir()
    (home / "config.toml").write_text(CONFIG)
    settings = load_settings(home)
    settings.agents["mine"].command = fake_agent.COMMAND
    with open_context(settings, FakeClock()) as ctx:
        live_a_little(Harness(ctx), make_repository(scratch / "project"))
        (release / "data").mkdir(parents=True)
        back_up(ctx, release / "data/dawnrun.db")
        shutil.copy(home / "config.toml", release / "data")
        with serving(ctx) as api:
            promised = {
                "stored": everything_stored(api),
                "api": api_names(api.get(f"{api.url}/openapi.json").json()),
                "command-line": command_line(),
                "settings": setting_names(),
            }
    for name, value in promised.items():
        (release / f"{name}.json").write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="dawnrun-") as folder:
        environment = clean_environment(folder)
        os.environ.clear()
        os.environ.update(environment)
        record(Path(folder), RELEASES / version("dawnrun"))
