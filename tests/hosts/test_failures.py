"""Workers that die, freeze or are cut off, and a database that goes away."""

import signal

import psutil
import pytest

from app.core.problems import Unavailable
from app.hosts import inventory, remote_calls
from tests.hosts.workers import joined, stop
from tests.support.fake_agent import script
from tests.support.waiting import eventually

SHORT_LEASE = 4


def start_sleeper(api, folder, **fields):
    """Returns the run, and its script's process."""
    pids = folder / "pids"
    run = api.start(
        api.create(
            f"echo new > new.txt; echo $$ >> {pids}; sleep 100", host="box", permission="full", **fields
        )
    )
    return run, psutil.Process(int(eventually(lambda: pids.exists() and pids.read_text())))


def has_ended(process):
    return not process.is_running()


def test_a_killed_workers_run_fails_as_host_lost_and_its_change_is_collected_on_restart(
    api, workers, tmp_path, repo
):
    worker = workers.start(lease=SHORT_LEASE)
    run, agent = start_sleeper(api, tmp_path, workspace=str(repo), isolation="worktree")

    worker.kill()

    assert api.finish(run)["reason"] == "host_lost"
    assert not api.read("/hosts")["items"][1]["online"]
    workers.start()
    assert api.run_now(api.create(host="box"))["status"] == "completed"
    assert has_ended(agent)
    assert (tmp_path / "pids").read_text() == f"{agent.pid}\n"
    assert "+new" in api.get(f"/runs/{run['id']}/diff").text


def test_a_run_resumes_on_the_worker_that_had_it(api, workers, signals, repo):
    worker = workers.start(lease=3600)
    prompt = script({"run": f"echo new > new.txt; touch {signals}/began"}, {"sleep": 100})
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "auto", "host": "box"}
    run = api.start(
        api.create(
            prompt, agent="remote", allowed_paths=[str(signals)], check_command="test -e new.txt", **fields
        )
    )
    eventually((signals / "began").exists)
    worker.kill()
    worker.wait()

    workers.start()

    assert api.finish(run)["checked"]
    assert [turn["cause"] for turn in api.read(f"/runs/{run['id']}/turns")["items"]] == ["first", "resume"]


def test_a_worker_that_restarts_within_its_lease_closes_its_own_runs(api, workers, tmp_path):
    worker = workers.start(lease=3600)
    run, _ = start_sleeper(api, tmp_path)
    worker.kill()
    worker.wait()

    workers.start()

    assert api.finish(run)["reason"] == "host_lost"


def test_a_worker_that_is_told_to_stop_interrupts_its_runs(api, workers, tmp_path):
    worker = workers.start()
    run, agent = start_sleeper(api, tmp_path)

    stop(worker)

    assert api.finish(run)["reason"] == "interrupted"
    assert has_ended(agent)


def test_a_worker_frozen_past_its_lease_ends_its_agent_and_leaves_the_record_alone(
    api, workers, tmp_path, monkeypatch
):
    monkeypatch.setattr(remote_calls, "PICK_UP_SECONDS", 0.2)
    worker = workers.start(lease=SHORT_LEASE)
    run, agent = start_sleeper(api, tmp_path)
    worker.send_signal(signal.SIGSTOP)
    with pytest.raises(Unavailable, match=r"Nothing was done|offline"):
        inventory.complete_path(api.ctx, "box", "/")
    record = api.finish(run), api.session(run)
    assert record[0]["reason"] == "host_lost" and not has_ended(agent)

    worker.send_signal(signal.SIGCONT)
    joined(worker)

    assert has_ended(agent)
    assert api.run_now(api.create(host="box"))["status"] == "completed"
    assert (api.finish(run), api.session(run)) == record


def test_a_worker_cut_off_past_its_lease_ends_its_agent_without_the_database(
    api, workers, tmp_path, postgres
):
    worker = workers.start(lease=SHORT_LEASE)
    run, agent = start_sleeper(api, tmp_path)

    with postgres.outage():
        eventually(lambda: has_ended(agent))

    joined(worker)
    assert api.finish(run)["reason"] == "host_lost"


def test_a_short_outage_loses_no_output_and_the_worker_takes_runs_again(api, workers, signals, postgres):
    workers.start()
    go, done, end = (signals / name for name in ("go", "done", "end"))
    counting = "for n in $(seq 40); do echo line $n; sleep 0.1; done"
    wait_for = "while ! test -e {}; do sleep 0.1; done".format
    prompt = f"{wait_for(go)}; {counting}; echo > {done}; {wait_for(end)}"
    run = api.start(api.create(prompt, host="box", permission="edit", allowed_paths=[str(signals)]))
    eventually(lambda: api.session(run))

    go.touch()
    with postgres.outage():
        eventually(done.exists)

    assert api.run_now(api.create(host="box"))["status"] == "completed"
    end.touch()
    assert api.finish(run)["status"] == "completed"
    assert api.session(run).endswith(prompt + "".join(f"line {n}\n" for n in range(1, 41)))
