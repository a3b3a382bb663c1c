"""A lasting branch holds what earlier runs wrote, so its setup is not trusted as the user's own is."""

from tests.support.real_agents import offline
from tests.support.site import Site, fetch


@offline
def test_setup_has_the_open_network_only_until_a_run_has_committed(dawnrun, auto, monkeypatch):
    with Site() as company:
        monkeypatch.setenv("http_proxy", company.url)
        setup = f"{fetch('http://downloads.test/')}; true"
        automation = auto("echo step >> steps.txt", isolation="branch", setup_command=setup)

        runs = [dawnrun.run_now(automation) for _ in range(2)]

    assert [dawnrun.change(run).state for run in runs] == ["kept", "kept"]
    assert company.requests == ["GET http://downloads.test/"]
