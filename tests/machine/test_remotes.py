import os
import shutil
from pathlib import Path

import pytest

from app.core.definition import Definition
from app.core.problems import Invalid
from app.machine.remotes import base_branch_for, repository_for
from tests.support.needs import need
from tests.support.repositories import add_remote, git

SSH = shutil.which("ssh")


@pytest.fixture
def repository_of(ctx, repo, tmp_path):
    need(SSH, "ssh")
    (config := tmp_path / "ssh_config").write_text("Host github-work\n  HostName github.com\n")
    # The real ssh, which would otherwise read the developer's configuration whatever HOME is.
    (ssh := Path(os.environ["PATH"], "ssh")).write_text(f'#!/bin/sh\nexec {SSH} -F "{config}" "$@"\n')
    ssh.chmod(0o755)

    def repository_of(remote):
        git(repo, "remote", "add", "origin", remote)
        return repository_for(ctx, Definition.read({"prompt": "Go.", "workspace": str(repo)}))

    return repository_of


@pytest.mark.parametrize(
    "remote",
    ["git@github.com:acme/widgets.git", "git@github-work:acme/widgets", "ssh://github-work/acme/widgets.git"],
)
def test_a_remote_is_on_github_by_its_host_or_by_an_ssh_alias(repository_of, remote):
    assert repository_of(remote) == "acme/widgets"


@pytest.mark.parametrize("remote", ["git@elsewhere:acme/widgets", "https://github-work/acme/widgets"])
def test_a_remote_on_another_host_is_refused(repository_of, remote):
    with pytest.raises(Invalid, match="needs a repository on GitHub"):
        repository_of(remote)


@pytest.mark.parametrize(("base", "on_github"), [("origin/main", "main"), ("main", "main"), (None, None)])
def test_a_base_branch_is_given_to_github_by_its_name_there(repo, tmp_path, base, on_github):
    add_remote(repo, tmp_path / "origin.git")

    definition = Definition.read({"prompt": "Go.", "workspace": str(repo), "base_branch": base})

    assert base_branch_for(definition) == on_github
