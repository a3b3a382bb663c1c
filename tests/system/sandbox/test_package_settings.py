import pytest

from app.system.sandbox.package_settings import without_credentials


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
