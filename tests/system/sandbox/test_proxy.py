"""The proxy alone, between clients and servers of the test's own on loopback."""

import asyncio
import http.client
import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address

import pytest

from app.core.permissions.actions import Decision, Verdict
from app.core.permissions.network import Destination
from app.system.sandbox.network import outbound, proxy
from app.system.sandbox.network.gateway import Gateway, free_port
from app.system.sandbox.network.rules import ModelKey, NetworkRules
from tests.support.loopback import LoopbackServer
from tests.support.needs import need
from tests.support.site import Site

KEY = "made-up-key-0123456789"
OPENSSL = shutil.which("openssl")
WITH_PLACEHOLDER = {"Authorization": "Bearer stand-in"}


@pytest.fixture(autouse=True)
def names(clean_machine, monkeypatch):
    """What names resolve to. No other is looked up."""
    names, look_up = {}, outbound._look_up

    async def fixed(destination, seconds):
        if destination.host.endswith(".test"):
            return list(map(ip_address, names.get(destination.host, ())))
        return await look_up(destination, seconds)

    monkeypatch.setattr(outbound, "_look_up", fixed)
    return names


def allowing(*patterns, **fields):
    def judge(destination):
        return Decision(Verdict.ALLOW if destination.matching(patterns) else Verdict.REFUSE, "level", "So.")

    return NetworkRules(judge=judge, named=patterns, **fields)


@contextmanager
def proxy_port(rules):
    with closing(Gateway()) as gateway:
        yield gateway.open_port(rules)


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(data.encode())
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read().decode()


def request(port, target, headers=WITH_PLACEHOLDER, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.request(method, target, "question", headers)
    return connection.getresponse()


class Model(BaseHTTPRequestHandler):
    """Answers with what it was sent. It keeps connections open, whatever it is told."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.heard.append((self.path, dict(self.headers), body))
        self.send_response(401 if "refuse" in self.path else 200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_chunk(self.headers["Authorization"] if "refuse" in self.path else "first\n")
        self.close_connection = "cut" in self.path
        if not self.close_connection:
            self.server.may_end.wait(20)
            self.send_chunk("")

    def do_CONNECT(self):
        """As the user's proxy, with the model's TLS behind it."""
        self.server.heard.append((self.path, dict(self.headers), ""))
        self.send_response(200)
        self.end_headers()
        try:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        except OSError:
            self.close_connection = True
        else:
            self.setup()
            self.close_connection = False

    def send_chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with LoopbackServer(Model) as server:
        server.heard, server.may_end = [], threading.Event()
        server.may_end.set()
        yield server


@pytest.fixture
def relay(model):
    with proxy_port(allowing(model_keys={"stand-in": ModelKey(f"http://{model.host}/v1", KEY)})) as port:
        yield port


def test_the_key_is_added_and_the_answer_streams(model, relay):
    model.may_end.clear()

    reply = request(relay, "/v1/chat?a=b", WITH_PLACEHOLDER | {"X-Api-Key": "theirs", "X-Note": "stand-in"})

    assert reply.readline() == b"first\n"
    model.may_end.set()
    ((path, headers, body),) = model.heard
    assert (reply.read(), path, body, headers["Host"]) == (b"", "/v1/chat?a=b", "question", model.host)
    assert [name for name in headers if KEY in headers[name]] == ["Authorization"]
    assert "X-Api-Key" not in headers


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("/v1/chat", {"headers": {}}),
        ("/v1/chat", {"headers": {"Authorization": "Bearer another"}}),
        ("/v1/files/1", {"method": "DELETE"}),
        *((target, {}) for target in ("/admin", "/v10", "/v1/../admin", "/v1/%2e%2e/admin", "//a.test/v1")),
        ("http://{host}/v1/chat", {}),
    ],
)
def test_the_key_serves_only_the_models_own_address(model, relay, target, options):
    assert (request(relay, target.format(host=model.host), **options).status, model.heard) == (403, [])


def test_a_key_that_an_error_repeats_stays_out(relay):
    reply = request(relay, "/v1/refuse")

    assert (reply.status, reply.read().decode()) == (401, "Bearer " + "*" * len(KEY))


def test_an_answer_that_is_cut_off_does_not_pass_for_a_whole_one(relay):
    with pytest.raises(http.client.IncompleteRead):
        request(relay, "/v1/cut").read()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", None])
def test_the_model_is_reached_through_the_users_proxy_and_certificate(model, tmp_path, monkeypatch, variable):
    need(OPENSSL, "openssl")
    make = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=made-up"
    )
    arguments = [*make.split(), "-addext", "subjectAltName=DNS:model.test"]
    subprocess.run([OPENSSL, *arguments], cwd=tmp_path, check=True, capture_output=True)
    model.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    model.tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setenv("https_proxy", model.host)
    monkeypatch.setenv(variable or "UNRELATED", str(tmp_path / "cert"))

    with proxy_port(allowing(model_keys={"stand-in": ModelKey("https://model.test", KEY)})) as port:
        reply = request(port, "/v1/chat")
        answer = reply.read().decode()

    tunnel, *inside = model.heard
    assert (tunnel[0], KEY in json.dumps(tunnel)) == ("model.test:443", False)
    assert [each[1]["Authorization"] for each in inside] == ([f"Bearer {KEY}"] if variable else [])
    assert answer == "first\n" if variable else (reply.status, "certificate" in answer) == (502, True)


@pytest.mark.parametrize("way", ["POST http://{}/", "CONNECT {}", "POST /"])
@pytest.mark.parametrize("fault", [None, "host", "proxy", "behind the proxy"])
def test_every_way_out_tells_whether_its_host_was_reached(way, fault, monkeypatch):
    class Company(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(503 if fault else 200)

        do_CONNECT = do_POST

    told = []
    with LoopbackServer(Company) as company:
        nobody = f"127.0.0.1:{free_port()}"
        host = nobody if fault == "host" else "a.test:80"
        monkeypatch.setenv("all_proxy", nobody if fault == "proxy" else company.host)
        keys = {"stand-in": ModelKey(f"http://{host}", KEY)}
        with proxy_port(allowing(host, model_keys=keys, connected=lambda *news: told.append(news))) as port:
            reply = exchange(port, f"{way.format(host)} HTTP/1.1\r\nHost: a\r\nApi-Key: stand-in\r\n\r\n")

    assert told == [(Destination.of(f"//{host}"), fault is None)]
    assert reply.startswith("HTTP/1.1 50" if fault else "HTTP/1.1 200")


def test_a_client_that_has_stopped_sending_still_gets_its_reply():
    def answer_at_the_end():
        with server.accept()[0] as connection:
            connection.sendall(connection.makefile("rb").read().upper())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_at_the_end, daemon=True).start()
        with proxy_port(allowing(host := f"127.0.0.1:{server.getsockname()[1]}")) as port:
            reply = exchange(port, f"CONNECT {host} HTTP/1.0\r\n\r\n{'early' * 100_000}")

    assert reply.endswith("\r\n\r\n" + "EARLY" * 100_000)


@pytest.mark.parametrize("sent", ["", "CONNECT {} HTTP/1.0\r\n\r\n"])
def test_an_idle_connection_gives_up_its_place(model, monkeypatch, sent):
    monkeypatch.setattr(proxy, "IDLE_SECONDS", 0.2)

    with (
        proxy_port(allowing(model.host)) as port,
        socket.create_connection(("127.0.0.1", port), 20) as client,
    ):
        client.sendall(sent.format(model.host).encode())

        assert client.makefile("rb").read()[:12] in (b"", b"HTTP/1.1 200")


def test_the_users_proxy_gets_one_request_of_a_connection(model, monkeypatch):
    monkeypatch.setenv("http_proxy", model.host)
    each = "POST http://{}.test/ HTTP/1.1\r\nHost: b.test\r\nContent-Length: 2\r\n\r\nhi"

    with proxy_port(allowing("a.test")) as port:
        reply = exchange(port, each.format("a") + each.format("b"))

    assert [(path, headers["Host"]) for path, headers, _ in model.heard] == [("http://a.test/", "a.test")]
    assert (reply.count("HTTP/1.1 200"), "Connection: close" in reply) == (1, True)


def route(address, rules):
    """Judges it, and makes no connection."""
    return asyncio.run(outbound.route_to(Destination.of(f"//{address}"), rules, scheme="https"))


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("proxy.test", "http://proxy.test:80"),
        ("HTTP://ada:pw@proxy.test/", "http://ada:pw@proxy.test:80"),
        ("socks5h://proxy.test", "socks5://proxy.test:1080"),
        ("http://proxy.test:3128", "http://proxy.test:3128"),
    ],
)
def test_the_users_proxy_needs_no_scheme_or_port(monkeypatch, given, used):
    monkeypatch.setenv("https_proxy", given)

    assert route("a.test:443", allowing("*")).upstream == used


@pytest.mark.parametrize("given", ["https://ada:hunter2@proxy.test", "http://ada:hunter2@proxy.test:port"])
def test_a_proxy_that_cannot_be_used_is_named_as_the_cause(monkeypatch, given):
    monkeypatch.setenv("https_proxy", given)

    with pytest.raises(outbound.Refused, match="https_proxy or all_proxy cannot be used") as caught:
        route("a.test:443", allowing("*"))

    assert (caught.value.status, "hunter2" in str(caught.value)) == (403, False)
    with Site() as site:
        assert route(site.host, allowing(site.host)).upstream is None


@pytest.mark.parametrize("address", ["198.51.100.7", "10.255.0.7", "2001:db8::7"])
def test_a_star_allows_any_other_machine(names, address):
    names["a.test"] = [address]

    assert route("a.test:8443", allowing("*")).addresses == [ip_address(address)]


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "127.0.0.9",
        "::1",
        "0.0.0.0",
        "::ffff:127.0.0.1",
        "169.254.0.7",
        "fe80::7",
        "::ffff:169.254.0.7",
    ],
)
def test_a_star_allows_neither_this_machine_nor_a_link_local_address(names, address):
    names["a.test"] = ["198.51.100.7", address]

    for host in ("a.test", f"[{address}]" if ":" in address else address):
        with pytest.raises(outbound.Refused):
            route(f"{host}:8443", allowing("*"))
