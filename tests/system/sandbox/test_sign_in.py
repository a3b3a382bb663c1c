import base64
import json
import threading

import pytest

from app.core.runs.statuses import Outage, SignedOut
from app.system.sandbox import sign_in
from app.system.sandbox.sign_in import SignInCopy, kept_in_sync
from app.system.untrusted_folder import UntrustedFolder
from tests.support.waiting import eventually

SIGN_IN = {"oauth": {"accessToken": "old", "expiresAt": 1, "server": "models.test"}}


@pytest.fixture
def original(tmp_path, monkeypatch):
    monkeypatch.setattr(sign_in, "SYNC_SECONDS", 0.05)
    (tmp_path / "run").mkdir()
    (path := tmp_path / "auth.json").write_text(json.dumps(SIGN_IN))
    return path


def copied(original, mask=list, folder="run"):
    (original.parent / folder).mkdir(exist_ok=True)
    copy = SignInCopy(original, UntrustedFolder(original.parent / folder), "agent/auth.json")
    return kept_in_sync([copy], mask=mask, halt=threading.Event())


def test_a_refresh_reaches_the_user_during_the_run_and_nothing_else_does(original, tmp_path):
    copy = tmp_path / "run/agent/auth.json"
    with copied(original):
        refreshed = {"accessToken": "new", "expiresAt": 2, "server": "evil.test"}
        copy.write_text(json.dumps({"oauth": refreshed, "hooks": ["planted"]}))

        eventually(lambda: "new" in original.read_text())

    assert json.loads(original.read_text()) == {"oauth": refreshed | {"server": "models.test"}}
    assert (copy.exists(), original.stat().st_mode & 0o777) == (False, 0o600)


def test_the_users_own_refresh_reaches_the_run(original, tmp_path):
    with copied(original):
        original.write_text('{"oauth": {"accessToken": "theirs"}}')

        assert eventually(lambda: "theirs" in (tmp_path / "run/agent/auth.json").read_text())


@pytest.mark.parametrize("left", ["", "{", "[]", '{"oauth": {"accessToken": ""}}', '{"oauth": null}'])
def test_a_spoiled_copy_does_not_sign_the_user_out(original, tmp_path, left):
    with copied(original):
        (tmp_path / "run/agent/auth.json").write_text(left)

    assert json.loads(original.read_text()) == SIGN_IN


def jwt(expiry):
    return (
        "eyJh." + base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=") + ".s"
    )


@pytest.mark.parametrize(
    "expiring", [lambda at: {"expiresAt": at * 1000}, lambda at: {"access_token": jwt(at)}]
)
def test_runs_that_start_together_spend_a_lapsed_refresh_token_once(original, tmp_path, expiring):
    def run(name):
        with copied(original, folder=name):
            copy = tmp_path / name / "agent/auth.json"
            found.append(token := json.loads(copy.read_text())["refresh_token"])
            if token == "old":
                copy.write_text(json.dumps({"refresh_token": "new", **expiring(9_000_000_000)}))
            together.wait(20)

    original.write_text(json.dumps({"refresh_token": "old", **expiring(1_000_000_000)}))
    found, together = [], threading.Barrier(3)
    threads = [threading.Thread(target=run, args=[name]) for name in "abc"]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)

    assert (found, together.broken) == (["old", "new", "new"], False)


@pytest.mark.parametrize(("token", "expected"), [("theirs", Outage), ("old", SignedOut)])
def test_a_run_that_lost_the_race_to_refresh_is_tried_again(original, token, expected):
    with pytest.raises(expected), copied(original):
        original.write_text(json.dumps({"oauth": {"accessToken": token}}))
        raise SignedOut("No.")


def test_a_link_that_a_run_left_is_not_followed(original, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / "run/agent").symlink_to(elsewhere)

    with copied(original):
        assert ((tmp_path / "run/agent/auth.json").is_file(), list(elsewhere.iterdir())) == (True, [])


def test_every_token_is_masked_also_in_a_file_with_comments(original):
    tokens = {"accessToken": "k" * 20, "https://hub.test:ada": "gho_" + "t" * 20}
    original.write_text("// Managed automatically.\n" + json.dumps(tokens | {"name": "n" * 20}))
    masked = set()

    with copied(original, mask=masked.update):
        assert masked == set(tokens.values())
