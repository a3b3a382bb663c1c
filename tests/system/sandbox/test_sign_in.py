import json

import pytest

from app.system.sandbox.sign_in import SignInCopy, kept_in_sync
from app.system.untrusted_folder import UntrustedFolder
from tests.support.waiting import eventually

SIGN_IN = {"oauth": {"accessToken": "old", "expiresAt": 1, "server": "models.test"}}


@pytest.fixture
def original(tmp_path):
    (tmp_path / "run").mkdir()
    (path := tmp_path / "auth.json").write_text(json.dumps(SIGN_IN))
    return path


def copied(original, mask=list, **options):
    return kept_in_sync(
        [SignInCopy(original, UntrustedFolder(original.parent / "run"), "agent/auth.json", **options)],
        mask=mask,
    )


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


def test_only_the_named_keys_are_copied(original, tmp_path):
    original.write_text('{"account": "ada", "projects": {"other": "private"}}')

    with copied(original, only=("account",)):
        assert json.loads((tmp_path / "run/agent/auth.json").read_text()) == {"account": "ada"}


def test_a_link_that_a_run_left_is_not_followed(original, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / "run/agent").symlink_to(elsewhere)

    with copied(original):
        assert ((tmp_path / "run/agent/auth.json").is_file(), list(elsewhere.iterdir())) == (True, [])


def test_every_token_is_masked_also_in_a_file_with_comments(original):
    tokens = {"apiKey": "k" * 20, "https://hub.test:ada": "gho_" + "t" * 20}
    original.write_text("// Managed automatically.\n" + json.dumps(tokens | {"name": "n" * 20}))
    masked = set()

    with copied(original, mask=masked.update):
        assert masked == set(tokens.values())
