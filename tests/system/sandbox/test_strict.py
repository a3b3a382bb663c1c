import os
import time
from pathlib import Path

import pytest

from app.maintenance import setup_caches
from app.system.data_folder import DataFolder
from app.system.sandbox.network.gateway import Gateway
from app.system.sandbox.package_settings import without_credentials
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.seatbelt import strict_seatbelt_profile


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        (
            ".npmrc",
            "//r.test/:_authToken=SECRET\n@a:registry=https://r.test/\n",
            "@a:registry=https://r.test/\n",
        ),
        (".npmrc", "# _auth=SECRET\ncache=/a\nhttps-proxy=http://p.test\nfund=false\n", "fund=false\n"),
        ("pip.conf", "index-url = https://u:SECRET@r.test/simple\n", "index-url = https://r.test/simple\n"),
        (".yarnrc.yml", 'npmAuthToken: "SECRET"\nnodeLinker: pnp\n', "nodeLinker: pnp\n"),
        (
            ".bunfig.toml",
            '[install]\nregistry = { url = "https://r.test", token = "SECRET" }\n',
            "[install]\n",
        ),
        ("go/env", "GOPROXY=https://r.test\nGOMODCACHE=/a\n", "GOPROXY=https://r.test\n"),
        ("settings.xml", "<s><servers>\n<a>SECRET</a></servers><mirrors/></s>", "<s><mirrors/></s>"),
    ],
)
def test_credentials_folders_and_proxies_are_left_out_of_settings(name, text, kept):
    assert without_credentials(name, text) == kept


def test_the_macos_profile_hides_the_home_folder_and_opens_only_the_given_ports(monkeypatch):
    monkeypatch.setenv("HOME", "/Users/ada")
    tree, own = Path("/Users/ada/trees/1"), Path("/Users/ada/data/home")
    shown = (Path("/Users/ada/.pyenv"), Path("/Users/ada"), Path("/Users/ada/data/token"))
    sandbox = Sandbox(
        writable=(tree,), hidden=(own.parent,), home=own, home_seen_at=own, gateway=Gateway(), shown=shown
    )

    profile = strict_seatbelt_profile(sandbox.rules(), [4000])

    expected = [
        '(deny file-read-data (subpath "/Users/ada"))',
        '(allow file-read-data (subpath "/Users/ada/.pyenv"))',
        '(allow file-write* (subpath "/Users/ada/trees/1"))',
        '(allow file-read-data (literal "/Users/ada/trees"))',
        "(deny network*)",
        '(allow network-outbound (remote ip "localhost:4000"))',
        "(deny mach-lookup)",
    ]
    assert [line for line in profile.splitlines() if line in expected] == expected
    assert ("token" in profile, "SecurityServer" in profile, profile.count("remote ip")) == (False, False, 1)


def test_the_least_recently_used_setup_caches_go_first(tmp_path):
    folder, now = DataFolder(tmp_path), time.time()
    for name, days in {"new": 1, "older": 2, "forgotten": 40}.items():
        (home := folder.setup_caches / name / "home").mkdir(parents=True)
        (home / ".file").write_bytes(os.urandom(1 if name == "forgotten" else 100_000))
        os.utime(home.parent, (0, now - days * 86_400))

    setup_caches.trim(folder, now=now, most_bytes=150_000)

    assert [file.parts[-3] for file in folder.setup_caches.glob("*/home/.file")] == ["new"]
