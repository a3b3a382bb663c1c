import io
import logging
import socket

import pytest

from app.core.problems import Invalid, Unavailable
from app.system import alerts
from app.system.alerts import check_address, deliver, describe
from tests.support.receiver import Receiver

TEXT = r"<b>bold</b> & *stars* :smile: \n ${HOME} é"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def test_an_alert_arrives_as_it_was_written():
    with Receiver() as receiver:
        deliver(receiver.url, "Digest\r\nfailed", TEXT)

    assert [(alert["title"], alert["message"]) for alert in receiver.alerts] == [("Digest failed", TEXT)]


def test_text_is_escaped_for_a_service_that_shows_html():
    with Receiver() as receiver:
        deliver(f"{receiver.url}?format=html", "Title", TEXT)

    assert "&lt;b&gt;bold" in receiver.alerts[0]["message"]


def test_a_refusal_names_the_status_and_no_secret():
    with Receiver(status=403) as receiver, pytest.raises(Unavailable, match="403") as problem:
        deliver(f"json://me:hunter2@{receiver.host}/hunter3", "Title", "Body")

    assert "hunter" not in str(problem.value)


def test_a_receiver_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(alerts, "TIME_LIMIT_SECONDS", 0.3)

    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable, match="No answer"):
        deliver(f"json://127.0.0.1:{silent.getsockname()[1]}", "Title", "Body")


def test_a_receiver_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match=r"127\.0\.0\.1.*[Cc]onnection"):
            deliver(f"json://127.0.0.1:{closed.getsockname()[1]}", "Title", "Body")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hunter2",
        "nothing://hunter2",
        "json://",
        "json://a/hunter2 json://b",
        "json://a/" + "hunter2" * 400,
    ],
    ids=lambda url: url[:30],
)
def test_a_bad_address_is_refused_without_being_repeated(url, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])

    with pytest.raises(Invalid) as problem:
        check_address(url)

    assert "hunter2" not in str(problem.value) + log.getvalue()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("jsons://me:hunter2@example.test/hunter2?+Key=hunter2", "JSON (jsons://example.test/…)"),
        ("ntfy://hunter2", "ntfy (ntfys://…)"),
        ("slack://Thunter2/Bhunter2/hunter2hunter2", "Slack (slack://…)"),
    ],
)
def test_a_description_names_the_service_and_no_secret(url, shown):
    assert describe(url) == shown
