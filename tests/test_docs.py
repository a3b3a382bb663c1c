import re
from pathlib import Path

import pytest

from app.core.definition import Definition
from app.core.runs.statuses import Reason
from app.server import build_app
from tests.release.promises import command_line, setting_names

PROJECT = Path(__file__).parents[1]
PAGES = sorted(PROJECT.glob("docs/**/*.md"))


def page(name):
    return (PROJECT / "docs" / name).read_text()


def test_every_setting_is_documented():
    assert [name for name in setting_names() if f"| `{name}` |" not in page("settings.md")] == ["home"]
    assert "| `DAWNRUN_HOME` |" in page("settings.md")


def test_every_command_and_option_is_documented():
    code = re.findall(r"`([^`\n]+)`", page("command-line.md")) + page("command-line.md").splitlines()
    undocumented = []
    for command, options in command_line().items():
        words = command.removeprefix("dawnrun").strip()
        # Commands with options of their own may leave those to another page.
        about_it = [each for each in code if re.match(rf"(dawnrun )?{words}\b", each)]
        flags = [
            flag
            for flag in options
            if flag.startswith("--") and not any(flag in each.read_text() for each in PAGES)
        ]
        undocumented += [f"{command} {flag}" for flag in flags] if about_it else [command]

    assert undocumented == []


def test_every_route_field_and_reason_is_documented(ctx):
    routes = [
        re.sub(r"\{\w+\}", "{id}", path.removeprefix("/api/v1")) for path in build_app(ctx).openapi()["paths"]
    ]

    assert [route for route in routes if f" {route}`" not in page("api.md")] == []
    assert [field for field in Definition.model_fields if f"`{field}`" not in page("api.md")] == []
    assert [reason for reason in Reason if f"`{reason}`" not in page("results.md")] == []


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()

    assert [each.name for each in PAGES if f"({each.relative_to(PROJECT)})" not in readme] == []


@pytest.mark.parametrize("source", [PROJECT / "README.md", *PAGES], ids=lambda path: path.name)
def test_every_link_has_an_existing_target(source):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text()):
        target = source.parent / path if path else source
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                anchor
            )
