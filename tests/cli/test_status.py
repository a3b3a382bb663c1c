import pytest


def test_status_prints_a_row_for_each_repository(typed, api, repo):
    assert "There is no repository" in typed("status")
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(api.create("touch new", check_command="true", check_first=True, **fields))

    name, tests, _day, _time, *rest = typed("status").splitlines()[1].split()

    assert (name, tests) == ("repo", "Passing")
    assert rest == ["-", "-", "-", "-", "run", str(run["id"]), "-", "." * 13 + "+"]
    assert typed("status", "--json") == api.read("/repositories")["items"]


@pytest.mark.parametrize(("check", "outcome"), [("true", "passing"), ("false", "found the check failing")])
def test_the_terminal_names_a_night_as_the_page_does(typed, api, repo, check, outcome):
    fields = {"template": "nightly-tests", "workspace": str(repo), "check_command": check}
    api.run_now(api.post("/automations", json=fields).raise_for_status().json())

    assert outcome in typed("runs")
    assert outcome in typed("show", 1)
