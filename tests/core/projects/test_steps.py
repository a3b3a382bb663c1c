from app.core.projects.steps import steps_in


def test_a_hash_starts_a_comment_only_outside_quotes():
    script = """pytest -k "not #12" 'a #b' c#d \\ #e # it's slow\n# "nothing"\nruff"""

    assert [step.words for step in steps_in(script, None)] == [
        ("pytest", "-k", "not #12", "a #b", "c#d", " #e"),
        ("ruff",),
    ]
