import pytest

from app.core.problems import Conflict, Invalid
from app.library.installs import install_from_git, update_from_git
from app.library.plugins import Plugin
from tests.support.plugins import TEMPLATE_NAME, add_template, make_plugin, write
from tests.support.repositories import git, make_repository


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return tmp_path / "gitconfig"


@pytest.fixture
def remote(tmp_path):
    repo = make_repository(tmp_path / "remote", empty=True)
    make_plugin(repo / "plugins" / "team")
    (repo / "away").symlink_to(tmp_path)
    publish(repo)
    return repo


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "installed").mkdir()
    return tmp_path / "installed" / "team"


def publish(repo, *options):
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message=Publish", *options)


def names(folder):
    return [template.name for template in Plugin(folder).templates]


@pytest.mark.parametrize("subfolder", ["plugins/team/", None])
def test_an_update_follows_even_a_rewritten_history(remote, checkout, subfolder):
    folder = install_from_git(remote.as_uri(), subfolder=subfolder, into=checkout)
    add_template(remote / (subfolder or "") / "automations", "added", "Added")
    publish(remote, "--amend")

    update_from_git(checkout)

    assert names(folder) == (["Added", TEMPLATE_NAME] if subfolder else ["Added"])


def test_a_failed_update_or_a_second_install_keeps_what_was_there(remote, checkout):
    folder = install_from_git(str(remote), subfolder="plugins/team", into=checkout)
    git(remote, "mv", "plugins", "moved")
    publish(remote)

    with pytest.raises(Invalid, match="no folder 'plugins/team'"):
        update_from_git(checkout)
    with pytest.raises(Conflict):
        install_from_git(str(remote), subfolder=None, into=checkout)

    assert (names(folder), list(checkout.parent.iterdir())) == ([TEMPLATE_NAME], [checkout])


def test_installing_runs_no_hook_or_filter(remote, checkout, user_config, tmp_path):
    ran = tmp_path / "ran"
    write(tmp_path / "hooks" / "reference-transaction", f"#!/bin/sh\ntouch {ran}\n").chmod(0o755)
    write(user_config, f'[core]\nhooksPath = {tmp_path}/hooks\n[filter "x"]\nsmudge = touch {ran} && cat\n')
    write(remote / ".gitattributes", "* filter=x\n")
    publish(remote)

    folder = install_from_git(remote.as_uri(), subfolder="plugins/team", into=checkout)

    assert names(folder) == [TEMPLATE_NAME]
    assert not ran.exists()


@pytest.mark.parametrize(
    ("url", "subfolder", "field"),
    [
        ("--upload-pack=touch {remote}/ran", "", "url"),
        ("ext::touch {remote}/ran", "", "url"),
        ("{remote}/gone", "", "url"),
        ("{remote}", "../..", "subfolder"),
        ("{remote}", "away", "subfolder"),
        ("{remote}", "--help", "subfolder"),
        ("{remote}", "x" * 300, "subfolder"),
    ],
)
def test_a_bad_url_or_subfolder_leaves_nothing_behind(remote, checkout, url, subfolder, field):
    with pytest.raises(Invalid) as refusal:
        install_from_git(url.format(remote=remote), subfolder=subfolder, into=checkout)

    assert refusal.value.field == field
    assert not list(checkout.parent.iterdir()) and not (remote / "ran").exists()


def test_a_folder_that_was_not_installed_from_git_is_never_replaced(remote):
    git(remote, "remote", "add", "origin", remote)

    with pytest.raises(Invalid, match="install it again"):
        update_from_git(remote)
