import jsonschema
import pytest
import yaml

from app.core.automation_files.reading import FilesRefused, read_entries
from app.core.automation_files.schema import file_schema
from app.core.automation_files.writing import Described, write_file
from app.core.definition import Definition

FILE = """\
---
name: Nightly fix
agent: claude
enabled: true
trigger:
  kind: weekdays
  time: 18:30
budget: {runs: 3, usd: 1.50}
allowed_commands:
  - pytest *
workspaces:
  - api
  - workspace: web
    base_branch: 1.10
---

Fix what fails.

---
  Keep it small.
"""


def read(text):
    data = text if isinstance(text, bytes) else text.encode()
    return [Definition.read(each.fields) for each in read_entries(data, file="a.dawnrun.md")]


def mistakes(text):
    with pytest.raises(FilesRefused) as refusal:
        read(text)
    return refusal.value.mistakes


def test_the_frontmatter_has_the_fields_and_the_body_is_the_prompt():
    api, web = read(FILE)

    assert api.prompt == "Fix what fails.\n\n---\n  Keep it small."
    assert (api.enabled, api.trigger.time, api.budget.usd) == (True, "18:30", 1.5)
    assert (api.workspace, api.base_branch, api.allowed_commands) == ("api", None, ("pytest *",))
    assert web == api.changed(workspace="web", base_branch="1.10")


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace("\n", "\r"),
        "\n\n" + FILE + "\n\n",
        FILE.rstrip(),
        FILE.replace("---\nname", "---  \n# A comment\n\nname").replace("true", "Yes  # for now"),
        FILE.replace("Nightly fix", "'Nightly fix' #1").replace("pytest *", "pytest * ## it's quick"),
    ],
)
def test_a_file_reads_the_same_however_an_editor_saved_it(saved):
    assert read(saved) == read(FILE)


@pytest.mark.parametrize("text", ["no", "2024", "1e3", "0x10", "2030-01-31", "true"])
def test_text_that_yaml_would_guess_a_type_for_stays_text(text):
    (found,) = read(f"---\nname: {text}\ncheck_command: {text}\n---\nGo")

    assert found.name == found.check_command == text


@pytest.mark.parametrize(
    ("old", "new", "line", "field", "words"),
    [
        ("agent:", "agnet:", 3, "agnet", "Did you mean `agent`?"),
        ("trigger:", "schedule:", 5, "schedule", "Did you mean `trigger`?"),
        ("workspaces:", "worksapces:", 11, "worksapces", "Did you mean `workspaces`?"),
        ("  time:", "  tiem:", 7, "trigger.tiem", "Did you mean `time`?"),
        ("{runs", "{run", 8, "budget.run", "Did you mean `runs`?"),
        ("base_branch", "basebranch", 14, "basebranch", "Did you mean `base_branch`?"),
        ("weekdays", "weekday", 5, "trigger", "Did you mean `weekdays`?"),
        ("enabled: true", "permission: readonly", 4, "permission", "Did you mean `read-only`?"),
        ("18:30", "6pm", 7, "trigger.time", "24-hour clock"),
        ("weekdays\n  time: 18:30", "cron", 5, "trigger.expression", "missing"),
        ("weekdays\n  time: 18:30", "cron\n  expression: */5 * * * *", 7, "trigger.expression", "in quotes"),
        ("enabled: true", "enabled:", 4, "enabled", "has no value"),
        ("enabled: true", "timeout_seconds: 30m", 4, "timeout_seconds", "whole number"),
        ("enabled: true", "ends_at: 2030-01-31 09:00", 4, "ends_at", "offset from UTC"),
        ("enabled: true", "agent: codex", 4, "agent", "also on line 3"),
        ("enabled: true", "gate_command: ! git diff --quiet", 4, "gate_command", "in quotes"),
        ("enabled: true", "workspace: api", 4, "workspace", "`workspaces` too"),
        ("enabled: true", "prompt: Other", 4, "prompt", "body is a prompt too"),
        ("enabled: true", "cloud: {repository: a/b}", 4, "cloud", "lives on GitHub"),
        ("enabled: true", "budget: " + "[" * 20 + "]" * 20, 4, "budget" + ".0" * 10, "nested this deep"),
        ("\n  - pytest *", " pytest *", 9, "allowed_commands", "Write a list"),
        ("workspace: web", "workspace: ~", 13, "workspaces.1.workspace", "home folder"),
        ("Nightly fix", "Fix: nightly", 2, "name", "in quotes"),
        ("Nightly fix", '"Nightly fix', 2, "name", "not valid YAML"),
        ("Nightly fix", "Watch #12", 2, "name", "# cuts the value short"),
        ("Nightly fix", "Für\u2028 日本 🙂\t#12", 3, None, "# cuts the value short"),
        ("Nightly fix", "#12", 2, "name", "# cuts the value short"),
        ("enabled: true", 'check_command: grep "a # b" notes', 4, "check_command", "in quotes"),
        ("pytest *", "gh issue view #12", 10, "allowed_commands.0", "in quotes"),
        ("  kind", "\tkind", 6, None, "no tab"),
        ("agent: ", "agent:\xa0", 3, None, "no-break space"),
        ("Keep it", "Keep\0it", 17, "prompt", "NUL"),
        ("---\nname", "name", 1, None, "frontmatter is missing"),
    ],
)
def test_a_mistake_names_its_line_and_field(old, new, line, field, words):
    (mistake,) = mistakes(FILE.replace(old, new))

    assert mistake[:3] == ("a.dawnrun.md", line, field)
    assert words in mistake.message


def test_every_mistake_of_a_file_is_reported_at_once():
    found = mistakes(FILE.replace("agent:", "agnet:").replace("runs: 3", "runs: many"))

    assert [(each.line, each.field) for each in found] == [(3, "agnet"), (8, "budget.runs")]


def test_another_encoding_is_refused_by_name():
    assert "UTF-8" in mistakes(FILE.encode("utf-16"))[0].message


@pytest.mark.parametrize(
    "text",
    ["Go", "null", "~", "a: b # c", "*", "  indented\n", "\nline\r\nline", "---\nx\n---", "é\x85\u2028😀"],
)
def test_what_is_written_is_read_back_exactly(text):
    one = Definition(prompt=text, workspace="/a", check_command=text, allowed_tools=(text,))
    other = one.changed(workspace="/b", prompt=text + "!", check_command=None, trigger={"kind": "daily"})

    assert read(write_file(Described(one))) == [one]
    for shared in (one, other, one.changed(permission="full"), one.changed(sandbox="off")):
        members = [
            one,
            other,
            other.changed(workspace="/c", permission="full"),
            one.changed(workspace="/d", sandbox="off"),
        ]
        assert (
            read(write_file(Described(shared.changed(workspace=None)), [*map(Described, members)])) == members
        )


def test_the_schema_has_every_field_and_judges_as_the_reader_does():
    schema, fields = file_schema(), yaml.safe_load(FILE.split("---")[1].replace("18:30", "'18:30'"))
    fields["workspaces"][1]["base_branch"] = "1.10"
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid

    assert set(Definition.model_fields) - set(schema["properties"]) == {"cloud"}
    assert is_valid(fields)
    assert is_valid({"trigger": {"kind": "daily"}})
    assert is_valid({"trigger": {"kind": "after", "automation": "audit"}, "env": {"CI": "1"}})
    assert not is_valid({"trigger": {"kind": "after"}})
    wrong = [{"agnet": "x"}, {"workspace": "api"}, {"permission": "all"}, {"workspaces": [{"retries": 1}]}]
    assert not any(is_valid(fields | each) for each in wrong)
