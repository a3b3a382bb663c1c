from itertools import pairwise

import pytest

from app.core.projects.files import Folder
from app.core.projects.locks import locks_for, rank, widened
from tests.core.projects.files import Files

FILES = Files(
    {
        "uv.lock": "",
        "web/pnpm-lock.yaml": "",
        "docs/package-lock.json": "",
        "requirements/dev.txt": "-r base.txt\npytest==8.0",
        "requirements/base.txt": "six==1.0",
        "requirements/loose.txt": "six",
        "go.work": "use (\n\t./a\n\t./b\n)",
        "a/go.mod": "",
        "b/go.mod": "",
    }
)


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("uv sync --frozen && uv pip install pytest", {"uv.lock": "uv"}),
        ("(cd web && npx --yes pnpm@9 install)", {"web/pnpm-lock.yaml": "npx --yes pnpm@9"}),
        (
            "uv venv && uv pip install -r requirements/dev.txt -r requirements/loose.txt",
            {"requirements/base.txt": "pip", "requirements/dev.txt": "pip"},
        ),
        ("go mod download", {"a/go.mod": "go", "b/go.mod": "go"}),
        # The tests would not see an update of uv.lock.
        ("python3 -m venv .venv && .venv/bin/pip install -e .", {}),
    ],
)
def test_only_the_lock_files_that_setup_installs_from_are_updated(setup, expected):
    assert {lock.path: lock.program for lock in locks_for(setup, Folder(FILES))} == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('  "a-b": "^1.2.0",', '  "a-b": "^2.1",'),
        ('{"x": "1", "a-b": "1.2.0"}', '{"x": "1", "a-b": "2.1"}'),
        ("catalog:\n  a-b: ~1.2\r\n", "catalog:\n  a-b: ~2.1\r\n"),
        ("""["A_b[x] >=1,<2; os_name == 'nt'"]""", """["A_b[x] >=2.1; os_name == 'nt'"]"""),
        ('"a-b (>=1,<2)", "a-b~=1.2", "a-b<2"', '"a-b (>=2.1)", "a-b~=2.1", "a-b>=2.1"'),
        ('a-b = { features = ["x"], version = "1" }', 'a-b = { features = ["x"], version = "2.1" }'),
        ('[dependencies.a-b]\nversion = "=1"', '[dependencies.a-b]\nversion = "=2.1"'),
        *(
            (same, same)
            for same in ('"a-b": "workspace:^1"', '"a-b": "a-b --fix"', '"@x/a-b": "^1"', '["a-b", "a-bc<2"]')
        ),
    ],
)
def test_a_range_is_widened_in_its_own_style(before, after):
    assert widened(before, "a-b", "2.1") == after


def test_versions_are_ranked():
    rising = [
        "0.0.0-20200101-ff",
        "0.9",
        "0.10",
        "1.0.0-beta.2",
        "1.0.0-beta.10",
        "1.0.0",
        "1.0.0.post1",
        "2rc1",
        "2",
    ]

    assert all(rank(one) < rank(other) for one, other in pairwise(rising))
