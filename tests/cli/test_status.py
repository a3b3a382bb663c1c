def test_status_prints_a_row_for_each_repository(typed, api, repo):
    assert "There is no repository" in typed("status")
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(api.create("touch new", check_command="true", check_first=True, **fields))

    name, tests, _day, _time, *rest = typed("status").splitlines()[1].split()

    assert (name, tests) == ("repo", "Passing")
    assert rest == ["-", "-", "-", "-", "run", str(run["id"]), "-", "." * 13 + "+"]
    assert typed("status", "--json") == api.read("/repositories")["items"]
