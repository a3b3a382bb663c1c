"""The whole job with the real command: files, three repositories, a chain, and review in the terminal."""

import json

from tests.support.repositories import commit, git, make_repository
from tests.support.waiting import eventually

AUDIT = """\
---
name: Audit
agent: script
enabled: true
workspaces: [../api, ../web, ../docs]
---

if grep -q 'debug = on' settings.ini; then
  echo '{"key": "debug", "severity": "high", "title": "Debug is on", "path": "settings.ini"}' \\
    >> "$DAWNRUN_FINDINGS_FILE"
fi
"""
FIX = """\
---
name: Fix
agent: script
enabled: true
trigger: {kind: after, automation: audit, when: finding}
workspaces: [../docs, ../api, ../web]
isolation: worktree
permission: edit
check_command: grep -q off settings.ini
---

grep -q 'Debug is on' "$DAWNRUN_INPUT_FILE" && echo 'debug = off' > settings.ini
"""


def test_an_audits_new_finding_starts_a_fix_in_its_repository_which_is_then_reviewed(api, cli, tmp_path):
    for name, debug in (("api", "off"), ("web", "on"), ("docs", "off")):
        commit(make_repository(tmp_path / name), "settings.ini", f"debug = {debug}\n")
    (files := tmp_path / "automations").mkdir()
    (files / "audit.dawnrun.md").write_text(AUDIT)
    (files / "fix.dawnrun.md").write_text(FIX)

    shown = cli("apply", "automations").stdout
    assert f'    Like Audit (api), except:\n    workspace: "{tmp_path}/web"\n+ ' in shown
    assert shown.endswith("6 created.\n")
    cli("run", "Audit", "--wait")
    fix = api.finish(eventually(lambda: [r for r in api.read("/runs")["items"] if r["cause"] == "chain"])[0])

    assert fix["checked"]
    assert f"run {fix['id']}  Fix (web)" in cli("inbox").stdout
    assert " ".join(cli("findings").stdout.split()[5:]) == "high Audit (web) 2 Debug is on settings.ini"
    cli("run", "Audit", "--wait")
    assert [run["id"] for run in json.loads(cli("runs", "Fix", "--json").stdout)] == [fix["id"]]

    assert "-debug = on\n+debug = off\n" in cli("diff").stdout
    cli("change", "apply", "Fix")
    changed = [git(tmp_path / name, "status", "--short") for name in ("api", "web", "docs")]
    assert changed == ["", "M settings.ini", ""]
    assert cli("apply", "automations").stdout == "6 unchanged.\n"
