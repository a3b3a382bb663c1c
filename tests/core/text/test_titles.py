import pytest

from app.core.text import titles

PLAIN, LOWER = ["Add a thing", "Mend a thing"], ["add a thing.", "mend a thing."]
CONVENTIONAL = ["feat(api): add a thing", "fix: mend a thing", "Release 1.0"]


@pytest.mark.parametrize(
    ("title", "subjects", "expected"),
    [
        ("handle empty input.", PLAIN, "Handle empty input"),
        ("Handle empty input", LOWER, "handle empty input."),
        ("Fix test_add", CONVENTIONAL, "fix: test_add"),
        ("docs(cli): Mend a link", CONVENTIONAL, "docs(cli): Mend a link"),
        ("parse_date takes None", PLAIN, "parse_date takes None"),
        ("HTTP errors are kept", LOWER, "HTTP errors are kept."),
        ("Handle empty input", [], "Handle empty input"),
    ],
)
def test_a_title_takes_the_style_of_most_subjects(title, subjects, expected):
    assert titles.in_style(title, subjects, is_fix=True) == expected


@pytest.mark.parametrize(
    "answer", ["Fixed.", "I have fixed the test.", "What I changed here:", "word " * 30, ""]
)
def test_talk_is_no_title(answer):
    assert titles.from_answer(answer) is None


def test_names_are_shortened_and_counted():
    names = ["tests/a.py::test_one", "a.T.test_two", "a.js > three"]

    assert titles.from_names("Fix", names[:2], "test") == "Fix test_one and test_two"
    assert titles.from_names("Fix", names, "test") == "Fix test_one and 2 other tests"
