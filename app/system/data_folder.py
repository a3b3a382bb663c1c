"""The layout of the folder in which Dawnrun keeps everything."""

import secrets
import tempfile
from pathlib import Path

from app.core.problems import Unavailable


def write_private(path: Path, text: str) -> None:
    """Replaces a file in one step with one that only the user can read."""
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
    """Renames a folder that has something in it, so that its name can be used afresh."""
    if folder.is_dir() and any(folder.iterdir()):
        folder.rename(folder.with_name(f"{folder.name}-earlier-{secrets.token_hex(3)}"))


class RunFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / "scratch"
        self.agent_state = root / "state"
        # Files that the agent wrote in a worktree and the change cannot hold.
        self.left_out = root / "left-out"
        # The whole output of a check that has failed, for the agent to read.
        self.logs = root / "logs"
        # What Git LFS stores of the change, until that is applied or kept.
        self.lfs = root / "lfs"
        # The working folder of a run that has no workspace.
        self.chat = root / "chat"
        self.plugins = root / "plugins"
        self.snapshots = root / "snapshots"
        # Those that the agent has had in this run, which must stay out of its change.
        self.sign_in_tokens = self.snapshots / "tokens.json"
        # What a strict run has in place of the user's home folder.
        self.home = root / "home"
        self.temporary = (self.scratch, self.plugins, self.snapshots, self.home)

    def kept_attempt(self, number: int) -> Path:
        """The whole patch as it was when that attempt was kept, from which its commit is made."""
        return self.root / f"attempt-{number}.patch"


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.toml"
        self.database = root / "dawnrun.db"
        # A folder for each agent that Dawnrun has installed, named by its id.
        self.agents = root / "agents"
        self.backups = root / "backups"
        self.cache = root / "cache"
        # For each workspace, what strict runs' setup commands have downloaded.
        self.setup_caches = root / "setup-caches"
        self.secrets = root / "secrets"
        self.last_seen_time = root / "last-seen-time"
        self.locks = root / "locks"
        self.plugins = root / "plugins"
        self.server_address = root / "server.url"
        # A folder for each automation, named by its id.
        self.plugin_data = root / "plugin-data"
        self.runs = root / "runs"

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(
                f"The data folder {self.root} cannot be created: {error.strerror}. "
                "Set DAWNRUN_HOME to a folder that you can write to."
            ) from error

    def run(self, run_id: int) -> RunFolder:
        return RunFolder(self.runs / str(run_id))

    def token(self) -> str:
        return self._random_once("token")

    def identity(self) -> str:
        """Returns an id that tells this folder's runs from those of another server on the same database."""
        return self._random_once("identity")

    def _random_once(self, name: str) -> str:
        path = self.root / name
        if not path.exists() or not path.read_text().strip():
            write_private(path, secrets.token_urlsafe(32))
        return path.read_text().strip()
