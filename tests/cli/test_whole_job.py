"""Saving, approving and reviewing from the terminal."""

import re
from pathlib import Path

from app.cli import completion
from app.cli.terminal import Exit
from tests.support import fake_agent
from tests.support.automation_files import write_automation
from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually


def test_an_automation_is_created_edited_and_shown(typed, repo):
    fields = ["--name", "Digest", "--agent", "script", "--workspace", "repo", "--cron", "0 9 * * *"]
    fields += ["--set", "budget.runs=3", "--set", "gate_command=[ -e x ]", "--set", 'allowed_hosts=["a.org"]']
    created = typed("create", *fields, "--prompt", "-", "--enable", "--json", given="echo é")
    assert (created["prompt"], created["workspace"], created["enabled"]) == ("echo é", str(repo), True)
    assert (created["gate_command"], created["allowed_hosts"]) == ("[ -e x ]", ["a.org"])

    changes = ["trigger.time=8:30", "trigger.kind=daily", "budget.usd=2", "gate_command=null"]
    edited = typed("edit", "digest", *(f"--set={each}" for each in changes), "--json")

    assert (edited["trigger"], edited["gate_command"]) == ({"kind": "daily", "time": "08:30"}, None)
    assert edited["budget"] == {"runs": 3, "tokens": None, "usd": 2}
    assert typed("show", "Digest", "--json") == edited
    assert typed("show", "Digest").endswith("  - a.org\n---\n\necho é\n")
    assert "retries" in typed("edit", "Digest", "--set", "retries=many", exits=Exit.FAILED)


def test_the_editor_saves_what_changed_and_keeps_text_that_is_refused(api, typed, monkeypatch, tmp_path):
    api.create("echo old", name="Digest")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def editor(old, new):
        code = f"f = Path(sys.argv[1]); f.write_text(f.read_text().replace{old, new})"
        monkeypatch.setenv("EDITOR", f'python3 -c "import sys; from pathlib import Path; {code}"')

    editor("agent:", "agnet:")
    said = typed("edit", "Digest", exits=Exit.FAILED)
    assert "Did you mean `agent`?" in said
    assert "agnet:" in Path(re.search(r"kept in (.*)\.\n", said)[1]).read_text()

    editor("old", "new")
    assert "Saved Digest" in typed("edit", "Digest")
    assert "Nothing was changed" in typed("edit", "Digest")
    assert (api.read("/automations/1")["prompt"], api.read("/automations/1")["revision"]) == ("echo new", 2)


def test_a_groups_name_means_all_and_a_title_one_member(typed, tmp_path):
    folders = [f"--workspace={make_repository(tmp_path / name)}" for name in ("api", "web")]
    typed("create", "--name", "Echo", "--agent", "script", "--prompt", 'cat "$DAWNRUN_INPUT_FILE"', *folders)

    assert [each["enabled"] for each in typed("enable", "Echo", "--json")] == [True, True]
    typed("edit", "echo (web)", "--prompt", "exit 3")
    runs = typed("run", "Echo", "--input", "-", "--wait", "--json", given="$(id)", exits=Exit.FAILED)

    assert (runs[0]["status"], runs[0]["output"]) == ("completed", "$(id)")
    assert re.findall(r"Echo \((\w+)\) .* (failed|completed) ", typed("runs")) == [
        ("web", "failed"),
        ("api", "completed"),
    ]
    assert [name for name, _ in completion.complete_name("Echo ")] == ["Echo (api)", "Echo (web)"]


def test_a_name_never_means_more_members_than_it_says(api, typed, tmp_path):
    for folder in (folders := ("new/api", "old/api", "web")):
        (tmp_path / folder).mkdir(parents=True)
    workspaces = [f"--workspace={each}" for each in folders]
    typed(
        "create",
        "--name",
        "Lint",
        "--agent",
        "script",
        "--prompt",
        "true",
        "--set=trigger.kind=daily",
        *workspaces,
    )

    said = typed("edit", "Lint (api)", "--prompt", "false", exits=Exit.NOT_FOUND)
    assert "id:1 for Lint (new/api), id:2 for Lint (old/api)" in said
    typed("edit", "Lint (new/api)", "--prompt", "false", "--set", "trigger.kind=weekly")
    assert "Lint (new/api): It differs from its group in prompt, trigger." in typed("show", "Lint")
    assert typed("export", "Lint").endswith("\ntrue\n")

    said = typed("edit", "Lint", "--set", "trigger.time=08:00", workspaces[0])
    assert re.findall(r"Lint \((.*)\) has left the group", said) == ["old/api", "web"]
    assert "id:2 for Lint (old/api)" in typed("show", "Lint (api)", exits=Exit.NOT_FOUND)
    assert typed("show", "Lint", "--json")["trigger"] == {"kind": "daily", "time": "08:00"}
    typed("edit", "Lint", *workspaces)
    assert [each["prompt"] for each in api.read("/automations")["items"]] == ["false", "true", "true"]


def test_a_misspelt_secret_is_flagged_and_replacing_one_asks(api, typed, tmp_path):
    typed("secret", "set", "NPM_TOKEN", given="the-first-value")
    write_automation(tmp_path / "in", "publish", secrets=["NPM_TOKN"])
    warning = "There is no secret NPM_TOKN, so runs will fail. Write NPM_TOKEN if you meant that"

    for command in (("apply", "in"), ("show", "publish"), ("enable", "publish")):
        assert warning in typed(*command)
    assert "no secret" not in typed("edit", "publish", "--set", 'secrets=["NPM_TOKEN"]')
    assert "Replace it?" in typed(
        "secret", "set", "NPM_TOKEN", given="n\n", at_terminal=True, exits=Exit.FAILED
    )
    assert (api.ctx.folder.secrets / "NPM_TOKEN").read_text() == "the-first-value"


def test_requests_are_answered_and_a_run_is_followed_up(api, typed):
    prompt = fake_agent.script({"run": "echo one > a"}, {"run": "echo two > b"}, {"say": "First answer."})
    run = api.start(api.create(prompt, name="Asks", agent="fake", permission="ask"))

    for number, (command, done) in enumerate((("approve", "Allowed"), ("deny", "Denied")), 1):
        (waiting,) = eventually(lambda: api.read("/approvals")["items"])
        assert f"approval {number}  Asks  {waiting['subject']}" in typed("inbox")
        assert completion.complete_approval("") == [(str(number), waiting["subject"])]
        assert typed(command, number).startswith(f"{done} `{waiting['subject']}`")
    api.finish(run)
    assert "no longer waiting" in typed("approve", 2, exits=Exit.NOT_ALLOWED)

    said = typed("follow-up", "Asks", fake_agent.script({"say": "Second answer."}), "--wait")
    assert said.startswith("Second answer.\n")
    typed("follow-up", "Asks", fake_agent.script({"exit": 1}), "--wait", exits=Exit.FAILED)


def test_a_change_is_kept_discarded_or_applied_in_part(api, typed, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    automation = api.create('echo "$DAWNRUN_RUN_ID" > a; echo b > b', name="Writes", **fields)
    for _ in range(3):
        api.run_now(automation)

    assert "3 changes wait for review" in typed("change", "discard", "Writes", exits=Exit.NOT_FOUND)
    assert git(repo, "show", typed("change", "keep", 1, "--json")["branch"] + ":a") == "1"
    typed("change", "discard", 3)
    assert [offer for offer, _ in completion.complete_change("")] == ["2", "Writes"]
    assert typed("diff", "Writes", "--json")["run_id"] == 2
    assert "Still to review: 1 file." in typed("change", "apply", "Writes", "a")

    assert (git(repo, "status", "--short"), (repo / "a").read_text()) == ("?? a", "2\n")


def test_apply_shows_what_changes_and_export_writes_it_back(api, typed, tmp_path):
    write_automation(tmp_path / "in", "digest", permission="full")
    assert 'permission: "full"' in typed("apply", "in", "--dry-run")
    assert api.read("/automations")["items"] == []
    typed("apply", "in")

    write_automation(tmp_path / "in", "digest", permision="edit")
    assert "digest.dawnrun.md:3: permision: Unknown field." in typed("apply", "in", exits=Exit.FAILED)
    write_automation(tmp_path / "in", "digest", permission="edit")
    assert 'permission: "full" → "edit"' in typed("apply", "in")

    typed("export", "--all", "out", "--full")
    expected = "---\nname: digest\nagent: script\npermission: edit\n---\n\necho done\n"
    assert typed("export", "digest", "--full") == (tmp_path / "out/digest.dawnrun.md").read_text() == expected
    assert typed("schema", "--json") == api.read("/files/schema")


def test_a_secret_is_read_from_standard_input_and_never_printed(api, typed):
    assert typed("secret", "set", "KEY", given="a-secret-value\n") == "Stored KEY.\n"
    assert "a-secret" not in typed("secret", "set", "KEY=a-secret-value", exits=Exit.FAILED)
    assert typed("secret", "list") == "KEY\n"
    assert api.run_now(api.create('echo "${#KEY}"', secrets=["KEY"]))["output"].strip() == "14"

    typed("secret", "remove", "KEY")
    assert typed("secret", "list", "--json") == []


def test_a_run_can_neither_apply_approve_nor_grant(typed, monkeypatch):
    monkeypatch.setenv("DAWNRUN_RUN_ID", "1")

    for command in (
        *("apply .", "create --prompt x", "edit A --name B", "approve 1", "deny 1", "follow-up 1 x"),
        *("change apply 1", "change keep 1", "change discard 1", "secret set KEY", "secret remove KEY"),
    ):
        assert "inside one of its runs" in typed(*command.split(), exits=Exit.NOT_ALLOWED), command


def test_merging_half_done_work_asks_and_work_in_place_is_refused_in_words(api, typed, repo):
    fields = {"workspace": str(repo), "permission": "edit", "check_command": "true"}
    api.run_now(api.create("touch half; exit 1", isolation="worktree", **fields))
    api.run_now(api.create("touch here", **fields))
    assert typed("change", "check", "1").startswith("Checked.")

    assert "may be half done" in typed(
        "change", "merge", "1", given="n\n", at_terminal=True, exits=Exit.FAILED
    )
    assert "It is made in place." in typed("change", "merge", "2", exits=Exit.NOT_ALLOWED)
    assert not (repo / "half").exists()
