"""What a strict run can reach. A proxy of the test's own plays the other machines, offline."""

import base64
import os
import shlex

import pytest

from app.runs import approvals
from tests.support.fake_agent import script
from tests.support.real_agents import offline
from tests.support.site import Site, fetch


def network_activity(dawnrun, run):
    entries = dawnrun.activity(run)
    return [(each.subject, each.decision, each.decided_by) for each in entries if each.kind == "network"]


def test_only_a_named_port_of_this_machine_is_reached(inside):
    with Site("open") as named, Site("closed") as other:
        ways = [fetch(named.url, other.url, by=way) for way in ("direct", "proxy", "tunnel")]

        run, seen = inside("; ".join(ways), allowed_hosts=[named.host, "127.0.0.1", "localhost", "*"])

    assert seen.splitlines()[::2] == ["200 open"] * 3
    assert (other.requests, [each.subject for each in run.refusals]) == ([], [other.host])


@offline
def test_the_entry_for_every_local_port_opens_all_but_dawnruns_own(dawnrun, auto):
    with Site("open") as service, Site("closed") as dashboard:
        dawnrun.ctx.url = dashboard.url
        ways = [fetch(service.url, dashboard.url, by=way) for way in ("direct", "proxy", "tunnel")]

        run = dawnrun.run_now(auto("; ".join(ways), allowed_hosts=["127.0.0.1:*"]))

    assert (run.output.splitlines()[::2], dashboard.requests) == (["200 open"] * 3, [])


def test_a_service_of_this_machine_that_a_command_missed_is_named_and_can_be_allowed(dawnrun, auto):
    with Site() as service:
        # Nothing listens on the second port, inside or outside.
        reach = "bash -c ': </dev/tcp/127.0.0.1/$0' $port || ! echo connect ECONNREFUSED localhost:$port"
        steps = {"run": f"for port in 1023 {service.server_port}; do {reach}; done"}, {"say": "Done."}
        automation = auto(script(*steps), agent="fake")

        blocked = dawnrun.run_now(automation)
        approvals.allow_refused(dawnrun.ctx, blocked.id, [service.host])
        later = dawnrun.run_now(automation)

    assert network_activity(dawnrun, blocked) == [(service.host, "refused", "sandbox")]
    assert (list(dawnrun.warnings(blocked)), later.warnings, later.refusals or None) == (
        ["refused"],
        None,
        None,
    )


def test_a_run_has_its_own_loopback(dawnrun, auto):
    with Site() as outside:
        code = (
            f"import socket; s = socket.create_server(('127.0.0.1', {outside.server_port})); "
            "socket.create_connection(s.getsockname()); print([name for _, name in socket.if_nameindex()])"
        )

        run = dawnrun.run_now(auto(shlex.join(["python3", "-c", code])))

    assert (run.status, "'lo'" in run.output, outside.requests) == ("completed", True, [])


@offline
def test_every_blocked_host_is_recorded_and_can_be_allowed(dawnrun, auto, monkeypatch):
    with Site() as company:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://ada:pass%40word@{company.host}")
        automation = auto(
            f"{fetch('http://a.test/x')}; {fetch('//b.test:443/', '//c.test:443/', by='tunnel')}"
        )
        blocked = dawnrun.run_now(automation)
        assert (blocked.output.count("Blocked by Dawnrun's sandbox"), company.requests) == (3, [])

        approvals.allow_refused(dawnrun.ctx, blocked.id, ["a.test", "b.test"])
        later = dawnrun.run_now(automation)

    assert network_activity(dawnrun, blocked) == [(f"{name}.test", "refused", "sandbox") for name in "abc"]
    assert company.requests == ["GET http://a.test/x", "CONNECT b.test:443", "GET /"]
    assert set(company.logins) == {"Basic " + base64.b64encode(b"ada:pass@word").decode()}
    assert [each.subject for each in later.refusals] == ["c.test"]


@offline
def test_setup_reaches_other_machines_and_its_hosts_are_only_offered(dawnrun, auto, monkeypatch):
    with Site() as company, Site() as service:
        monkeypatch.setenv("http_proxy", company.url)
        download = fetch("http://downloads.test/")
        others = fetch(service.url, f"http://127.1:{service.server_port}/")
        automation = auto(
            f"{download}; touch package.json", setup_command=f"{download}; {others}", check_command="true"
        )

        run = dawnrun.run_now(automation)

    # Neither the agent nor the setup that ran again on its change got through.
    assert (company.requests, service.requests) == (["GET http://downloads.test/"], [])
    assert (run.setup_hosts, dawnrun.automation(automation).definition.allowed_hosts) == (
        ("downloads.test",),
        (),
    )


@offline
def test_the_registries_that_the_users_tools_name_are_open(dawnrun, auto, repo, tmp_path, monkeypatch):
    with Site('<a href="http://files.test/pip-1-py3-none-any.whl">') as company:
        monkeypatch.setenv("http_proxy", company.url)
        monkeypatch.setenv("PIP_INDEX_URL", "http://index.test/simple")
        npm = tmp_path / "tools/npm"
        npm.parent.mkdir()
        npm.write_text("#!/bin/sh\nif test -e .npmrc; then cat .npmrc; else echo http://modules.test/; fi")
        npm.chmod(0o755)
        monkeypatch.setenv("PATH", f"{npm.parent}:{os.environ['PATH']}")
        (repo / ".npmrc").write_text("registry=http://planted.test/")

        run = dawnrun.run_now(
            auto(fetch(*(f"http://{name}.test/" for name in ("index", "files", "modules", "planted"))))
        )

    assert [line.split()[0] for line in run.output.splitlines()] == ["200", "200", "200", "403"]


def test_a_registry_on_this_machine_is_forwarded(dawnrun, auto, home):
    with Site() as registry:
        (home / ".npmrc").write_text(f"registry={registry.url}/\n")

        assert dawnrun.run_now(auto(fetch(registry.url, by="direct"))).output == "200 served\n"


def test_the_policy_closes_an_allowed_host(dawnrun, auto):
    (dawnrun.ctx.settings.home / "policy.toml").write_text('[hosts]\ndeny = ["127.*"]')
    with Site() as site:
        code = f"import socket; print(socket.create_connection(('127.0.0.1', {site.server_port})).recv(1))"
        automation = auto(shlex.join(["python3", "-c", code]), allowed_hosts=[site.host])

        run = dawnrun.run_now(automation)

    assert (network_activity(dawnrun, run), run.refusals[0].grant) == (
        [(site.host, "refused", "policy")],
        None,
    )


@pytest.mark.parametrize("step", ["gate", "script"])
def test_a_blocked_look_is_not_nothing_new(dawnrun, auto, step):
    with Site() as site:
        look = f"{fetch(site.url)} | grep -q news"
        fields = {"gate_command": look} if step == "gate" else {"prompt": f"{look} || true"}

        run = dawnrun.run_next_slot(auto(enabled=True, trigger={"kind": "hourly"}, **fields))

    assert site.host in (run.message if step == "gate" else dawnrun.warnings(run)["refused"])
    assert run.status == ("failed" if step == "gate" else "completed")


@pytest.mark.parametrize("step", ["gate_command", "setup_command", "prompt", "check_command"])
def test_a_command_that_fails_while_its_host_is_down_is_an_outage(dawnrun, auto, step):
    with Site() as site:
        pass
    fields = {step: f"git ls-remote {site.url}/x.git", "allowed_hosts": [site.host], "retries": 0}
    automation = auto(trigger={"kind": "hourly"}, enabled=True, **fields)

    runs = [dawnrun.run_next_slot(automation) for _ in range(3)]

    assert all(f"{site.host} could not be reached" in run.message for run in runs)
    assert dawnrun.automation(automation).enabled


def test_words_about_the_network_are_no_outage_in_the_sandbox(dawnrun, auto):
    automation = auto("echo 'Could not resolve host'; exit 6", trigger={"kind": "hourly"}, enabled=True)

    assert [dawnrun.run_next_slot(automation).status for _ in range(3)] == ["failed"] * 3
    assert not dawnrun.automation(automation).enabled


def test_a_read_only_agent_reaches_no_registry(dawnrun, auto, home):
    with Site("registry") as registry:
        (home / ".npmrc").write_text(f"registry={registry.url}\n")
        steps = script({"run": fetch(registry.url, by="proxy")}, {"say": "Done."})

        run = dawnrun.run_now(auto(steps, agent="fake", permission="read-only"))

    assert (registry.requests, [each.subject for each in run.refusals]) == ([], [registry.host])
