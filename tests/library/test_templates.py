import subprocess
from datetime import UTC, datetime

from app.library.templates import built_in_templates, starter
from tests.support.repositories import ENVIRONMENT, commit, git, make_repository

LAST_SUCCESS = "2021-01-01T00:00:00+00:00"


def digest(folder, **variables):
    environment = ENVIRONMENT | {f"DAWNRUN_{name.upper()}": value for name, value in variables.items()}
    done = subprocess.run(
        ["/bin/sh", "-c", starter().prompt], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def old_repository(folder):
    make_repository(folder, empty=True)
    commit(folder, "old.txt", message="Start $(long) ago", at=datetime(2020, 5, 4, 12, tzinfo=UTC))
    return folder


def test_each_built_in_template_imports_into_vs_code_and_states_its_limits():
    templates = built_in_templates()

    assert len({template.id for template in templates}) == len(templates) > 0
    for template in templates:
        assert template.description and not template.warnings
        assert all(part in template.prompt for part in ("## Scope", "## Output", "## Do not"))


def test_the_first_digest_shows_the_latest_commits_however_old(tmp_path):
    repo = old_repository(tmp_path)

    assert digest(repo, last_success_at="", commit_range="HEAD..HEAD") == (
        0,
        "1 commit, the latest\n\n2020-05-04\n"
        f"  {git(repo, 'rev-parse', '--short', 'HEAD')}  Start $(long) ago (Test)\n\n"
        "Most commits\n     1  Test\n\nMost often changed\n     1  old.txt\n",
    )


def test_a_later_digest_shows_only_its_range(tmp_path):
    repo = old_repository(tmp_path)
    commit(repo, "a b.txt")
    commit(repo, "ø.txt")

    code, output = digest(repo, last_success_at=LAST_SUCCESS, commit_range="HEAD~2..HEAD")

    assert (code, output.splitlines()[0]) == (0, "2 commits, new since the last run")
    assert "1  a b.txt" in output and "1  ø.txt" in output and "old.txt" not in output


def test_a_later_digest_prints_nothing_when_nothing_is_new(tmp_path):
    repo = old_repository(tmp_path)

    assert digest(repo, last_success_at=LAST_SUCCESS, commit_range="HEAD..HEAD") == (0, "")
    assert digest(repo, last_success_at=LAST_SUCCESS) == (0, "")


def test_an_empty_repository_is_mentioned_once(tmp_path):
    repo = make_repository(tmp_path, empty=True)

    assert digest(repo) == (0, "This repository has no commits yet.\n")
    assert digest(repo, last_success_at=LAST_SUCCESS, commit_range="") == (0, "")


def test_the_digest_fails_outside_a_repository(tmp_path):
    code, output = digest(tmp_path)

    assert code == 1 and "choose one as its workspace" in output
