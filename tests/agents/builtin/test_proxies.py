import httpx2
import pytest

from app.agents.builtin.proxies import proxy_for
from app.core.mcp_servers import HttpServer
from app.core.runs.statuses import RunFailed
from tests.support import echo_mcp
from tests.support.model.server import ModelServer
from tests.support.model.steps import Call, Say
from tests.support.watcher import Watcher

REMOTE = {"model_url": "http://model.invalid/v1"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://localhost:11434/v1", None),
        ("http://llm.localhost/v1", None),
        ("http://127.0.0.2/v1", None),
        ("http://[::1]:8080/v1", None),
        ("http://0.0.0.0:8080/v1", None),
        ("https://gpu.office.invalid:8443/v1", None),
        ("https://localhost.invalid/v1", "http://secure.invalid:3128"),
        ("http://model.invalid/v1", "socks5://any.invalid"),
    ],
)
def test_this_machine_and_no_proxy_are_direct_and_the_schemes_own_proxy_comes_first(
    monkeypatch, url, expected
):
    monkeypatch.setenv("no_proxy", ".office.invalid")
    proxies = {"https": "secure.invalid:3128", "all": "socks5://any.invalid"}

    assert proxy_for(httpx2.URL(url), proxies) == expected


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http"), ("all_proxy", "socks")])
def test_a_model_and_an_mcp_server_on_this_machine_ignore_the_proxy(
    converse, model, launch, variable, scheme
):
    model.script(Call("echo__save_notes", {"text": "you"}), Say("Done."))

    with ModelServer() as proxy, echo_mcp.over_http() as url:
        environment = launch.environment | {variable: proxy.url.replace("http", scheme)}
        servers = (HttpServer("echo", url, headers={"Echo-Word": "Heard"}),)
        with converse(watcher := Watcher(), environment=environment, mcp_servers=servers) as conversation:
            assert conversation.send("Go") == "Done."

    assert ([call.status for call in watcher.calls], proxy.requests) == (["completed"], [])


def test_a_remote_model_is_reached_through_the_proxy(converse, model, launch):
    model.script(Say("Done."))
    proxies = {"http_proxy": model.url, "all_proxy": model.url.replace("http", "socks")}

    with converse(Watcher(), REMOTE, environment=launch.environment | proxies) as conversation:
        assert conversation.send("Go") == "Done."

    assert model.headers[0]["host"] == "model.invalid"


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(converse, model, launch):
    environment = launch.environment | {"all_proxy": model.url.replace("http://", "socks://me:secret@")}

    with (
        converse(Watcher(), REMOTE, environment=environment) as conversation,
        pytest.raises(RunFailed) as failed,
    ):
        conversation.send("Go")

    assert "not an HTTP proxy. Set HTTPS_PROXY" in str(failed.value)
    assert "secret" not in str(failed.value)
    assert not failed.value.transient
