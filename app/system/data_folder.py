"""The layout of the folder in which Dawnrun keeps everything."""

import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

from app.core.problems import Unavailable


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with one that only the user can read."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            draft = Path(drafts, path.name)
            draft.touch(mode=0o600)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise Unavailable(
            f"{path} cannot be written: {error.strerror}. Check the disk's room and the folder's permissions."
        ) from error


def set_aside(folder: Path) -> None:
    """Rename a folder that has something in it, so that its name can be used afresh."""
    if folder.is_dir() and any(folder.iterdir()):
        folder.rename(folder.with_name(f"{folder.name}-earlier-{secrets.token_hex(3)}"))


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def scratch(self) -> Path:
        return self.root / "scratch"

    @property
    def agent_state(self) -> Path:
        return self.root / "state"

    @property
    def left_out(self) -> Path:
        """Files that the agent wrote in a worktree and the change cannot hold."""
        return self.root / "left-out"

    @property
    def logs(self) -> Path:
        """The whole output of a check that has failed, for the agent to read."""
        return self.root / "logs"

    @property
    def lfs(self) -> Path:
        """What Git LFS stores of the change, until that is applied or kept."""
        return self.root / "lfs"

    @property
    def chat(self) -> Path:
        """The working folder of a run that has no workspace."""
        return self.root / "chat"

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def snapshots(self) -> Path:
        return self.root / "snapshots"

    @property
    def sign_in_tokens(self) -> Path:
        """Those that the agent has had in this run, which must stay out of its change."""
        return self.snapshots / "tokens.json"

    @property
    def home(self) -> Path:
        """What a strict run has in place of the user's home folder."""
        return self.root / "home"

    @property
    def temporary(self) -> tuple[Path, ...]:
        return self.scratch, self.plugins, self.snapshots, self.home


@dataclass(frozen=True)
class DataFolder:
    root: Path

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(
                f"The data folder {self.root} cannot be created: {error.strerror}. "
                "Set DAWNRUN_HOME to a folder that you can write to."
            ) from error

    @property
    def config(self) -> Path:
        return self.root / "config.toml"

    @property
    def database(self) -> Path:
        return self.root / "dawnrun.db"

    @property
    def agents(self) -> Path:
        """A folder for each agent that Dawnrun has installed, named by its id."""
        return self.root / "agents"

    @property
    def backups(self) -> Path:
        return self.root / "backups"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def setup_caches(self) -> Path:
        """For each workspace, what strict runs' setup commands have downloaded."""
        return self.root / "setup-caches"

    @property
    def secrets(self) -> Path:
        return self.root / "secrets"

    @property
    def last_seen_time(self) -> Path:
        return self.root / "last-seen-time"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def server_address(self) -> Path:
        return self.root / "server.url"

    @property
    def plugin_data(self) -> Path:
        """A folder for each automation, named by its id."""
        return self.root / "plugin-data"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def run(self, run_id: int) -> RunFolder:
        return RunFolder(self.runs / str(run_id))

    def token(self) -> str:
        return self._random_once("token")

    def identity(self) -> str:
        """Tells this folder's runs from those of another server on the same database."""
        return self._random_once("identity")

    def _random_once(self, name: str) -> str:
        path = self.root / name
        if not path.exists() or not path.read_text().strip():
            write_private(path, secrets.token_urlsafe(32))
        return path.read_text().strip()
