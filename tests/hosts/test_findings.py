from tests.support.findings import found, gone, reporting


def test_a_run_on_a_worker_reports_is_told_and_resolves(api, workers):
    workers.start()
    automation = api.create(reporting(found("a"), found("b")), host="box")
    api.run_now(automation)
    prompt = reporting(gone("a"), found("b"), then='wc -l < "$DAWNRUN_KNOWN_FINDINGS_FILE"')
    api.patch(f"/automations/{automation['id']}", json={"prompt": prompt}).raise_for_status()

    run = api.run_now(automation)

    assert (run["output"].strip(), run["unread_since"]) == ("2", None)
    assert [(each["key"], each["times_seen"]) for each in api.read("/findings")["items"]] == [("b", 2)]
