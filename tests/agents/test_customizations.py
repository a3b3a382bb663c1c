import os

import pytest

from app.agents.customizations import read_instructions


@pytest.fixture
def package(tmp_path):
    (package := tmp_path / "repo/packages/dial").mkdir(parents=True)
    for folder in (tmp_path, *package.parents[:2], package):
        (folder / "AGENTS.md").write_text(f"For {'outside' if folder == tmp_path else folder.name}.")
    return package


def texts(workspace, *names):
    found = read_instructions(workspace, names or ["AGENTS.md"])
    return [each.partition("\n\n")[2] for each in found]


@pytest.mark.parametrize("make", ["mkdir", "touch"], ids=["checkout", "worktree"])
def test_instructions_are_read_from_the_repositorys_top_down_to_the_workspace(package, tmp_path, make):
    getattr(tmp_path / "repo/.git", make)()

    assert texts(package) == ["For repo.", "For packages.", "For dial."]
    assert "from ../../AGENTS.md:" in read_instructions(package, ["AGENTS.md"])[0]


def test_outside_a_repository_only_the_workspaces_own_are_read(package):
    assert texts(package) == ["For dial."]


def test_a_repository_of_dotfiles_in_the_home_folder_does_not_count(package, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))

    assert texts(package) == ["For dial."]


@pytest.mark.parametrize(
    ("target", "is_read"), [("../../rules.md", True), ("../../.env", False), ("../../../rules.md", False)]
)
def test_a_link_leaves_the_workspace_only_for_markdown_in_the_repository(package, tmp_path, target, is_read):
    (tmp_path / "repo/.git").mkdir()
    (package / target).write_text("Linked.")
    (package / "CLAUDE.md").symlink_to(target)

    assert texts(package, "CLAUDE.md") == ["Linked."] * is_read


def test_a_copy_a_pipe_and_a_loop_of_links_are_left_out(package):
    (package / "copy.md").symlink_to("AGENTS.md")
    (package / "loop.md").symlink_to("loop.md")
    os.mkfifo(package / "pipe.md")

    assert texts(package, "AGENTS.md", "copy.md", "loop.md", "pipe.md") == ["For dial."]
