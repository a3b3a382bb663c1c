"""Makes the commits of a kept change, signed as the user's are, and gives them to their repository."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from app.system.cancellation import give_up_after
from app.system.git import Git
from app.system.sandbox.availability import offline_and_read_only
from app.workspaces.filters import required_filters
from app.workspaces.own_repository import borrowed_folders
from app.workspaces.repository import Repository
from app.workspaces.trees import DIFF, differences, scratch_objects

IDENTITY = {"user.name": "Dawnrun", "user.email": "dawnrun@localhost"}
SIGNING_SECONDS = 5.0


@dataclass(frozen=True)
class Committer:
    """Works in a store of its own, so that the repository gets only what `hand_over` is given."""

    repository: Repository
    git: Git

    @cached_property
    def can_sign(self) -> bool:
        """Whether the user signs their commits, and git can do that with nobody there."""
        with suppress(TimeoutError), give_up_after(SIGNING_SECONDS):
            trial = ("commit-tree", "--gpg-sign", "-m", "Trial")
            return self.repository.signs_commits and self.git.ask(*trial, self.git("mktree")) is not None
        return False

    def commit(self, tree: str, parents: Sequence[str], message: str, **author: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        options.append("--gpg-sign" if self.can_sign else "--no-gpg-sign")
        text = f"{message.strip()}\n".encode(errors="replace")
        return self.git.using(**author)("commit-tree", *options, tree, stdin=text)

    def on_top(self, parent: str, tree: str, message: str) -> str:
        """Returns a commit with these files, which is `parent` itself if that has them."""
        return self.commit(tree, [parent], message) if differences(self.git, parent, tree) else parent

    def made_in(self, git_dirs: Sequence[Path], base: str, tree: str) -> str:
        """Returns the last of the commits made in a worktree, or `base` if they hold more than the change."""
        heads = (self._fetch_head(git_dir) for git_dir in git_dirs)
        head = next((each for each in heads if each not in (None, base)), None)
        return self._signed(base, head) if head and self._holds_only(base, head, tree) else base

    def hand_over(self, commit: str, *, having: Sequence[str]) -> str:
        """Copies a commit into the repository, which has the commits `having` already. Returns it."""
        wanted = "".join(f"{each}\n" for each in (commit, "--not", *having)).encode()
        pack = self.git.raw("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)
        self.repository.git("unpack-objects", "-q", stdin=pack)
        return commit

    def _fetch_head(self, git_dir: Path) -> str | None:
        """Takes a run's commits as from a stranger: confined, and with each object verified."""
        serving = shlex.join(
            offline_and_read_only(
                ["git", "upload-pack"], reading=[git_dir, *borrowed_folders(self.repository)]
            )
        )
        git = self.git.using("protocol.version=0", "fetch.fsckObjects=true", "fetch.unpackLimit=1000000")
        said = git.ask("fetch-pack", "--no-progress", f"--upload-pack={serving}", str(git_dir), "HEAD")
        return git.commit(said.split()[-2]) if said else None

    def _holds_only(self, base: str, head: str, tree: str) -> bool:
        """Returns False if commits hold what setup made, a left-out file or the user's unpushed work."""
        git = self.git
        if not git.is_ancestor(base, head):
            return False
        if git.count(head, "--not", base, "--branches", "--remotes", "--tags") != git.count(
            f"{base}..{head}"
        ):
            return False
        commits = git.raw("rev-list", f"{base}..{head}")
        touched = set(git.names(*DIFF, "-m", "-z", "--name-only", "--no-commit-id", "--stdin", stdin=commits))
        # The agent may have committed such a file without its filter, and so in clear.
        filters = set(git.for_each(touched, "check-attr", "-z", "--stdin", "filter")[2::3])
        is_filtered = filters & (required_filters(self.repository.config) | {"lfs"})
        return touched <= differences(git, base, tree).keys() and not is_filtered

    def _signed(self, base: str, head: str) -> str:
        """Makes the commits again with a signature, which the sandbox kept their author from making."""
        if not self.can_sign:
            return head
        copies: dict[str, str] = {}
        for commit in self.git("rev-list", "--reverse", "--topo-order", f"{base}..{head}").split():
            facts = self.git("log", "-1", "--no-show-signature", "--format=%T%n%P%n%an%n%ae%n%aI%n%B", commit)
            tree, parents, name, email, date, message = facts.split("\n", 5)
            author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
            copies[commit] = self.commit(tree, [copies.get(p, p) for p in parents.split()], message, **author)
        return copies[head]


@contextmanager
def committing(repository: Repository) -> Iterator[Committer]:
    with scratch_objects(repository) as git:
        yield Committer(repository, with_identity(git, repository))


def with_identity(git: Git, repository: Repository) -> Git:
    return git.using(*(f"{key}={value}" for key, value in IDENTITY.items() if not repository.config.get(key)))


def lacks_a_signature(repository: Repository, revision: str) -> bool:
    """Returns whether the user signs their commits, and this one is not signed."""
    if not repository.signs_commits:
        return False
    return "\ngpgsig" not in repository.git("cat-file", "commit", revision).partition("\n\n")[0]
