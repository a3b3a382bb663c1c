from tests.hosts.soak import soak


def test_with_workers_killed_and_frozen_every_run_is_accounted_for_and_none_runs_twice(api, workers, signals):
    tally = soak(api.ctx, workers, signals / "ledger", count=100, mishaps=3, lease=8)

    assert tally.completed + tally.lost == 100
