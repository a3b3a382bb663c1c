import pytest


@pytest.mark.both_databases
def test_a_run_is_recorded(dawnrun):
    assert dawnrun.run_now(dawnrun.create("echo hello")).output == "hello\n"
