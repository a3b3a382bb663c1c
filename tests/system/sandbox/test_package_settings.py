import tomllib

import pytest
import yaml

from app.system.sandbox.private_home import without_credentials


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
            '[install.registry]\nurl = "https://r.test"\n',
        ),
        ("go/env", "GOPROXY=https://r.test\nGOMODCACHE=/a\n", "GOPROXY=https://r.test\n"),
        ("settings.xml", "<s><servers>\n<a>SECRET</a></servers><mirrors/></s>", "<s><mirrors/></s>"),
    ],
)
def test_credentials_folders_and_proxies_are_left_out_of_settings(name, text, kept):
    assert without_credentials(name, text) == kept


CARGO = """
[registry]
global-credential-providers = [
    "cargo:token-from-stdout echo SECRET",
]
[registries.mine]
index = "sparse+https://me:SECRET@r.test/"
token = '''
SECRET'''
[source]
crates-io.replace-with = "rsproxy"
rsproxy.registry = "https://mirror.test"
[env]
MINE_API_KEY = "SECRET"
"""
YARN = """
npmScopes:
  mine:
    npmRegistryServer: https://r.test
    npmAuthToken: >-
      SECRET
  inline: {npmAuthIdent: "me:SECRET", npmPublishAccess: public}
"""


def test_a_value_over_several_lines_goes_whole():
    assert tomllib.loads(without_credentials(".cargo/config.toml", CARGO)) == {
        "registry": {},
        "registries": {"mine": {"index": "sparse+https://r.test/"}},
        "source": {"crates-io": {"replace-with": "rsproxy"}, "rsproxy": {"registry": "https://mirror.test"}},
        "env": {},
    }
    assert yaml.safe_load(without_credentials(".yarnrc.yml", YARN)) == {
        "npmScopes": {
            "mine": {"npmRegistryServer": "https://r.test"},
            "inline": {"npmPublishAccess": "public"},
        }
    }


def test_mise_keeps_its_versions_and_loses_its_variables():
    text = '[tools]\nnode = "22"\n[env]\nANYTHING = "SECRET"\n'

    assert tomllib.loads(without_credentials(".config/mise/config.toml", text)) == {"tools": {"node": "22"}}


@pytest.mark.parametrize(
    ("name", "text"), [("uv.toml", 'token = "SECRET'), ("config.yaml", "token: [SECRET")]
)
def test_a_file_that_cannot_be_read_is_left_out(name, text):
    assert without_credentials(name, text) == ""
