import json
import random
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from app.core.blueprints import BlueprintRefused, read_blueprint, write_blueprint
from app.core.github.trigger import GitHubTrigger
from app.core.problems import Invalid
from app.core.triggers import DAYS, CronSchedule, Daily, Hourly, Manual, Weekdays, Weekly

CASES = Path(__file__).parents[1] / "cases" / "blueprints"
EXPECTED = json.loads((CASES / "expected.json").read_text())
WARNING_COUNTS = {"notepad-bom-crlf": 1, "blank-first-line": 1, "letter-case": 5, "empty-description": 1}
OSLO = ZoneInfo("Europe/Oslo")


def read(text):
    return read_blueprint(text.encode(), file_name="x.automation.md")


def file(*, version="1", id="x", name="X", schedule="{kind: manual}", more="", prompt="Go."):
    return f"---\nversion: {version}\nid: {id}\nname: {name}\nschedule: {schedule}\n{more}---\n{prompt}\n"


@pytest.mark.parametrize("name", [name for name, case in EXPECTED.items() if "error" not in case])
def test_a_valid_file_gives_its_name_prompt_and_trigger(name):
    blueprint = read_blueprint((CASES / name).read_bytes(), file_name=name)

    trigger = blueprint.trigger.model_dump(exclude_none=True)
    assert {"name": blueprint.name, "prompt": blueprint.prompt, "trigger": trigger} == EXPECTED[name]
    assert len(blueprint.warnings) == WARNING_COUNTS.get(name.split(".")[0], 0)


@pytest.mark.parametrize("name", [name for name, case in EXPECTED.items() if "error" in case])
def test_a_bad_case_is_refused_naming_the_file_and_the_cause(name):
    with pytest.raises(BlueprintRefused, match=f"^{name}: ") as refusal:
        read_blueprint((CASES / name).read_bytes(), file_name=name)

    assert refusal.value.code == EXPECTED[name]["error"]
    assert EXPECTED[name]["message_names"] in str(refusal.value).removeprefix(name)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("null", "null"),
        ("Fix #12", "Fix"),
        ("C# and F#: news  ", "C# and F#: news"),
        ("&a *b !c", "&a *b !c"),
        ("'It''s' # why", "It's"),
        (r'"a\tb \"c\" \u00e9 \ud83d\ude42 \U0001F642 C:\qux"', 'a\tb "c" é 🙂 🙂 C:\\qux'),
        ('"one\n  two\\\n  three"', "one twothree"),
        ("one\n  two\n\n  three", "one two\nthree"),
        ("\n  *starred", "*starred"),
        ("\n  on the next line", "on the next line"),
        ("|-\n  one: 1\n   # two\n\n  three", "one: 1\n # two\n\nthree"),
        ("> # why\n  one\n  two\n\n  three", "one two\nthree"),
    ],
)
def test_values_read_as_they_do_in_vs_code(written, name):
    assert read(file(name=written)).name == name


@pytest.mark.parametrize(
    ("written", "lines"),
    [("Fix #12", [4]), ('Say "a # b"', [4]), ("Fix\n  it #12", [5]), ("Fix # why", []), ('"Fix" #12', [])],
)
def test_a_value_that_a_comment_cuts_short_is_warned_of(written, lines):
    warnings = read(file(name=written)).warnings

    assert [each.partition(" cuts")[0] for each in warnings] == [f"On line {line}, a #" for line in lines]


@pytest.mark.parametrize(
    "schedule",
    [
        "\n\tkind: cron\n\texpression: 5 7 * * *\n\ttimeZone: local",
        " # when\n\n    timeZone : 'local'\n# note\n    expression: 05  07 * * * # early\n    \"kind\": cron",
        "{ kind: cron, expression: 5 7 * * *, timeZone: local, }",
        "\n  {\n    kind: cron,\n    expression: 5 7 * * *,\n    timeZone: local\n  }",
        '\n  {"kind":"cron",\n "expression":"5 7 * * *","timeZone":"local"}',
    ],
)
def test_a_schedule_can_be_laid_out_in_many_ways(schedule):
    blueprint = read(file(schedule=schedule))

    assert (blueprint.trigger, blueprint.warnings) == (Daily(time="07:05"), ())


ALIASES = "a: &a [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(30))
REFUSALS = {
    "twice in another case": (file(more="Name: Y\n"), "invalidFrontmatter", "twice"),
    "never closed": ("---\nversion: 1\nGo.", "invalidFrontmatter", "never closed"),
    "not a mapping": ("---\n- a\n---\nGo.", "invalidFrontmatter", "name: value"),
    "a key under a value": ("\n" + file(name="X\n  enabled: true"), "invalidFrontmatter", "line 6"),
    "an open quote": (file(name='"X'), "invalidFrontmatter", "left open"),
    "text after a bracket": (file(name="[WIP] X"), "invalidFrontmatter", "quotes"),
    "a comma in braces": (
        file(schedule="{kind: cron, expression: 0 9,17 * * *}"),
        "invalidFrontmatter",
        "comma",
    ),
    "a list of tools": (file(more="tools:\n- a: 1\n  b: 2\n-\n  c\nmodel: m\n"), "unknownProperty", "tools"),
    "an hourly's minute": (file(schedule="{kind: hourly, minute: 5}"), "unknownProperty", "minute"),
    "a decimal version": (file(version="1.0"), "invalidField", "1.0"),
    "a list for a name": (file(name="[a, b]"), "invalidField", "text"),
    "a blank name": (file(name='" "'), "invalidField", "name"),
    "half a character": (file(name=r'"\ud83d"'), "invalidFrontmatter", "name"),
    "an unknown kind": (file(schedule="{kind: daily}"), "invalidField", "daily"),
    "no zone": (file(schedule="{kind: cron, expression: 0 9 * * *}"), "invalidField", "timeZone"),
    "a doubled hyphen": (file(id="a--b"), "invalidId", "a--b"),
    "a long id": (file(id="a" * 65), "invalidId", "64"),
    "a long name": (file(name="n" * 201), "invalidField", "200"),
    "a long prompt": (file(prompt="p" * 200_001), "invalidField", "200,000"),
    "a big file": (file(prompt="p" * 2**20), "invalidFrontmatter", "1 MiB"),
    "deep brackets": (file(name="[" * 900_000), "invalidFrontmatter", "line 4"),
    "deep indents": (
        file(more="".join(" " * n + "a:\n" for n in range(1200))),
        "invalidFrontmatter",
        "limit",
    ),
    "aliases": (file(more=ALIASES), "unknownProperty", "'a'"),
    "wide blanks": (file(more="a" + " " * 900_000 + "b\n"), "invalidFrontmatter", "colon is missing"),
}


@pytest.mark.parametrize(("text", "code", "names"), REFUSALS.values(), ids=REFUSALS)
def test_a_malformed_file_is_refused_with_its_cause(text, code, names):
    with pytest.raises(BlueprintRefused, match=names) as refusal:
        read(text)

    assert refusal.value.code == code


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_make_no_difference(ending):
    text = file(prompt="One.\nTwo.")

    assert read(text.replace("\n", ending)) == read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_with_the_one_to_use(encoding):
    with pytest.raises(BlueprintRefused, match="UTF-8"):
        read_blueprint(file(name="Første").encode(encoding), file_name="x.automation.md")


def test_a_damaged_file_is_read_or_refused_but_never_crashes():
    dice, outcomes = random.Random(3), set()
    for _ in range(3000):
        text = file(schedule="\n  kind: cron\n  expression: '5 7 * * *'\n  timeZone: local")
        for _ in range(dice.randint(1, 4)):
            at = dice.randrange(len(text))
            text = text[:at] + dice.choice([*"{}[]:,#|>-'\"\\\n\r\t \xa0", ": ", "- ", ""]) + text[at + 1 :]
        try:
            outcomes.add(read(text).trigger.kind)
        except BlueprintRefused as refusal:
            outcomes.add(refusal.code)

    assert {"daily", "invalidFrontmatter", "unknownProperty"} <= outcomes


def test_an_export_has_vs_codes_layout():
    exported = write_blueprint('Café "news"', " Go.\r\nNow. ", Weekly(day="sun"), machine_zone=OSLO)

    assert exported.file_name == "cafe-news.automation.md"
    assert exported.text == (
        '---\nversion: 1\nid: "cafe-news"\nname: "Café \\"news\\""\nschedule:\n'
        '  kind: cron\n  expression: "0 9 * * 0"\n  timeZone: local\n---\n\nGo.\nNow.\n'
    )


@pytest.mark.parametrize(
    ("name", "id"), [("Wait... done", "wait-done"), ("日本語", "automation"), ("a" * 63 + " b", "a" * 63)]
)
def test_every_name_gives_a_valid_id(name, id):
    assert read(write_blueprint(name, "Go.", Manual(), machine_zone=OSLO).text).id == id


@pytest.mark.parametrize(
    ("trigger", "reason"),
    [
        (CronSchedule(expression="0 9 * * *", zone="Asia/Tokyo"), "Asia/Tokyo"),
        (GitHubTrigger(repository="a/b", events=("issue_opened",)), "repository event"),
    ],
)
def test_what_the_format_cannot_hold_is_not_exported(trigger, reason):
    with pytest.raises(Invalid, match=reason):
        write_blueprint("X", "Go.", trigger, machine_zone=OSLO)


def test_a_round_trip_keeps_the_name_the_prompt_and_the_run_times():
    dice = random.Random(11)
    pieces = [*"aZ9.-:#'\"\\{[*&|> \t\né日🙂\u2028\x85\x1b", "\n---\n", ": ", " #", "...", "\\n", "no"]

    def words():
        return "".join(dice.choices(pieces, k=dice.randint(1, 40))).strip() or "x"

    for _ in range(1500):
        name, prompt, minute = words(), words(), dice.randrange(60)
        time = f"{dice.randrange(24)}:{minute:02}"
        expression = f"{minute} {dice.choice(['7', '*/3', '9,17'])} * * {dice.choice(['*', '7', 'MON-FRI'])}"
        trigger = dice.choice(
            [
                Manual(),
                Hourly(minute=dice.choice([0, minute])),
                Daily(time=time),
                Weekdays(time=time),
                Weekly(time=time, day=dice.choice(DAYS)),
                CronSchedule(expression=expression, zone="Europe/Oslo"),
            ]
        )

        back = read(write_blueprint(name, prompt, trigger, machine_zone=OSLO).text)

        assert (back.name, back.prompt, back.warnings) == (name, prompt, ())
        assert back.trigger == trigger or back.trigger.cron() == trigger.cron()
