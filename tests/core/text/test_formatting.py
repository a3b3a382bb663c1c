import pytest

from app.core.text.formatting import summary_line


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("F.\n=== 1 failed, 1 passed in 0.1s ===\n", "1 failed, 1 passed in 0.1s"),
        ("# pass 3\n# fail 12\n# duration_ms 1196.8\nnpm notice\nnpm notice New version\n", "fail 12"),
        ("  9 passing\n  2 failing\n\n  1) adds:\n     at run (a.js:1)\n", "2 failing"),
        ("Tests run: 2, Failures: 1, Errors: 0\n[ERROR] Help\n", "Tests run: 2, Failures: 1, Errors: 0"),
        ("# fail 0\nsh: 1: eslint: not found\n\nnpm notice\n", "sh: 1: eslint: not found"),
        ("", ""),
    ],
)
def test_a_failure_is_summed_up_by_the_line_that_counts_it(output, line):
    assert summary_line(output) == line
