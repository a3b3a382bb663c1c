"""Follows a guide as its reader would: saves the files that it gives, and types its commands."""

import io
import os
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from app.cli.main import main
from tests.support.terminal import environment_for

GUIDES = Path(__file__).parents[2] / "docs/guides"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```\w+\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Reader:
    def __init__(self, data_folder):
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
        return "".join(map(self._type, text.replace("\\\n", "").splitlines()))

    def _type(self, line):
        """In this process, since starting one for each command would take most of the test's time."""
        words = [os.path.expanduser(word) for word in shlex.split(line)]  # noqa: PTH111
        assert words[0] == "dawnrun", line
        with (
            patch("sys.argv", words),
            patch.dict(os.environ, self._environment),
            redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed,
            pytest.raises(SystemExit) as ended,
        ):
            main()
        assert ended.value.code == 0, line
        printed.seek(0)
        return printed.read()
