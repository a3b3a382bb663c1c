import io
import logging
import socket

import pytest

from app.core.problems import Conflict, Invalid, Unavailable
from app.system import alerts
from app.system.alerts import check_address, deliver, describe
from tests.support.mail import mailbox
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


def test_a_plain_webhook_gets_json_at_exactly_its_address():
    with Receiver() as receiver:
        deliver(f"http://{receiver.host}/hooks/a%2Fb?format=x&sig=a%3D", "Title", TEXT)

    assert receiver.paths == ["/hooks/a%2Fb?format=x&sig=a%3D"]
    assert (receiver.alerts[0]["title"], receiver.alerts[0]["message"]) == ("Title", TEXT)


@pytest.mark.parametrize("scheme", ["http", "mmost"])
def test_an_alert_pings_nobody(scheme):
    with Receiver() as receiver:
        deliver(f"{scheme}://{receiver.host}/abcdefghijklmnopqrstuvwxyz", "@all", "@channel <!everyone>")

    assert receiver.alerts[0]["text"].split() == ["@\u200ball", "@\u200bchannel", "<\u200b!everyone>"]


def test_ntfy_gets_its_topic_title_and_text():
    with Receiver() as receiver:
        deliver(f"ntfy://{receiver.host}/mornings?mode=private", "Digest failed", TEXT)

    assert {"topic": "mornings", "title": "Digest failed", "message": TEXT}.items() <= receiver.alerts[
        0
    ].items()


def test_mail_arrives_and_a_busy_server_is_worth_another_try():
    with mailbox() as box:
        deliver(f"{box.url}&format=text", "Digest\r\nBcc: é", TEXT)
        box.reply = "451 Try again later"
        with pytest.raises(Unavailable, match="not delivered"):
            deliver(box.url, "Title", "Body")

    [mail] = box.messages
    assert (mail["To"], mail["Subject"], mail["Bcc"]) == ("ada@example.com", "Digest Bcc: é", None)
    assert mail.get_content().strip() == TEXT


@pytest.mark.parametrize("scheme", ["json", "http", "ntfy"])
@pytest.mark.parametrize(("status", "kind"), [(403, Conflict), (429, Unavailable), (503, Unavailable)])
def test_a_failure_says_whether_to_try_again_and_names_no_secret(scheme, status, kind):
    with Receiver(status=status) as receiver, pytest.raises(kind, match=str(status)) as problem:
        deliver(f"{scheme}://me:hunter2@{receiver.host}/hunter3", "Title", "Body")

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
        "https://",
        "https://a/hunter2 https://b",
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
        ("https://me:hunter2@example.test?key=hunter2", "Webhook (https://example.test/…)"),
        ("ntfy://hunter2", "ntfy (ntfys://…)"),
        ("slack://Thunter2/Bhunter2/hunter2hunter2", "Slack (slack://…)"),
    ],
)
def test_a_description_names_the_service_and_no_secret(url, shown):
    assert describe(url) == shown
