"""Reaching the dashboard through the user's own proxy, whose requests these tests send to loopback."""

import httpx
import pytest

from app.core.problems import Invalid
from app.system.settings import load_settings
from tests.support.receiver import Receiver
from tests.support.servers import TOKEN

PUBLIC = "https://dawnrun.test"


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"public_url": PUBLIC})


@pytest.fixture
def proxy(api):
    headers = {"Host": "dawnrun.test", "Origin": PUBLIC}
    with httpx.Client(base_url=api.url, headers=headers, trust_env=False) as client:
        yield client


def sign_in(proxy, token=TOKEN, then="/inbox", **headers):
    return proxy.post("/sign-in", params={"then": then}, data={"token": token}, headers=headers)


def test_only_that_one_more_host_is_admitted_and_it_still_needs_the_token(proxy):
    hosts = (
        "dawnrun.test",
        "Dawnrun.test:443",
        "dawnrun.test:8443",
        "a.dawnrun.test",
        "dawnrun.test.other.test",
    )

    assert [proxy.get("/", headers={"Host": host}).status_code for host in hosts] == [401, 401, 403, 403, 403]


def test_the_cookie_is_secure_through_the_proxy_and_lets_only_its_own_pages_write(api, proxy):
    cookie = sign_in(proxy).headers["set-cookie"]
    proxy.headers["Cookie"] = cookie.partition(";")[0]

    assert "Secure" in cookie
    assert "Secure" in sign_in(proxy, Host="127.0.0.1").headers["set-cookie"]
    assert "Secure" not in api.get(api.link).headers["set-cookie"]
    assert proxy.post("/api/v1/inbox/read").status_code == 200
    assert proxy.post("/api/v1/inbox/read", headers={"Origin": "http://dawnrun.test"}).status_code == 403


def test_the_form_signs_in_only_with_the_token_and_leads_only_to_this_site(proxy):
    assert sign_in(proxy, "wrong").status_code == 401
    assert sign_in(proxy, "").status_code == 401
    assert sign_in(proxy, Origin="https://other.test").status_code == 403
    assert sign_in(proxy).headers["location"] == "/inbox"
    assert sign_in(proxy, then="//other.test").headers["location"] == "/other.test"


def test_an_alert_links_to_the_public_address_without_the_token(api):
    with Receiver() as receiver:
        api.post("/alert-addresses", json={"url": receiver.url})
        api.post("/alert-addresses/test").raise_for_status()

    assert f"{PUBLIC}/settings" in str(receiver.alerts)
    assert TOKEN not in str(receiver.alerts)


@pytest.mark.parametrize("typed", ["HTTPS://Dawnrun.test:443/", PUBLIC])
def test_the_address_is_spelled_as_a_browser_does(tmp_path, clean_machine, monkeypatch, typed):
    monkeypatch.setenv("DAWNRUN_PUBLIC_URL", typed)

    assert load_settings(tmp_path).public_url == PUBLIC


@pytest.mark.parametrize(
    "typed", ["dawnrun.test", f"{PUBLIC}/sub", f"{PUBLIC}/?token=x", "https://me@dawnrun.test"]
)
def test_more_or_less_than_an_origin_is_refused(tmp_path, clean_machine, monkeypatch, typed):
    monkeypatch.setenv("DAWNRUN_PUBLIC_URL", typed)

    with pytest.raises(Invalid, match="public_url"):
        load_settings(tmp_path)
