"""Follows a guide as its reader would: saves the files that it gives, and types its commands."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.support.environment import install_program
from tests.support.servers import COMMAND
from tests.support.terminal import environment_for

GUIDES = Path(__file__).parents[2] / "docs/guides"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```\w+\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Reader:
    def __init__(self, data_folder):
        install_program("dawnrun", f'exec {shlex.join(COMMAND)} "$@"')
        self._environment = environment_for(data_folder)
        self.blocks_left = {guide.stem: BLOCK.findall(guide.read_text()) for guide in GUIDES.glob("*.md")}

    def follow(self, guide):
        """Goes on through the guide's next block of commands, and returns what those printed."""
        path, text = self.blocks_left[guide].pop(0)
        if path:
            file = Path(path).expanduser()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            return self.follow(guide)
        done = subprocess.run(
            ["sh", "-ec", text], env=self._environment, cwd=Path.home(), capture_output=True, text=True
        )
        assert done.returncode == 0, text + done.stdout + done.stderr
        return done.stdout
