"""The terminal, files and imports give the defaults that the API and the dialog give."""

from app.cli.terminal import Exit
from tests.support import defaults
from tests.support.automation_files import write_automation
from tests.support.repositories import make_repository


def test_the_terminal_and_files_give_them_with_one_workspace_or_many(api, typed, repo, tmp_path):
    fields, other = defaults.may_edit(repo), make_repository(tmp_path / "other")
    defaults.may_edit(other)
    del fields["workspace"], fields["name"]
    options = [f"--set={name}={value}" for name, value in fields.items()]
    write_automation(tmp_path / "in", "one", workspace=str(repo), **fields)
    write_automation(tmp_path / "in", "many", workspaces=[str(repo), str(other)], **fields)

    typed("create", "--name=Typed", f"--workspace={repo}", *options)
    typed("create", "--name=Group", f"--workspace={repo}", f"--workspace={other}", *options)
    typed("apply", "in")

    assert [defaults.of(each) for each in api.read("/automations")["items"]] == [defaults.WITH_COMMANDS] * 6


def test_an_import_gets_them_and_no_command_since_it_only_reads(api, typed, repo, tmp_path):
    api.create(**defaults.may_edit(repo) | {"permission": "full", "resume": False})
    (tmp_path / "fix.automation.md").write_text(api.get("/automations/1/export").text)

    (imported,) = typed("import", "fix.automation.md", "--agent=fake", f"--workspace={repo}", "--json")

    assert defaults.of(imported) == defaults.WITH_COMMANDS | {"check_command": None}


def test_a_file_that_names_the_writes_sandbox_is_told_the_upgrade_step(api, typed, tmp_path):
    write_automation(tmp_path / "in", "old", sandbox="writes")

    said = typed("apply", "in", exits=Exit.FAILED)

    assert "old.dawnrun.md" in said and "Leave this field out to get `strict`" in said
    assert api.read("/automations")["items"] == []
