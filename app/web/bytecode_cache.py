"""Keeps compiled templates from one start to the next. Compiling them is most of the first page's cost."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket


class TemplateBytecodeCache(jinja2.FileSystemBytecodeCache):
    def __init__(self, folder: Path) -> None:
        # Jinja notices a changed template, but not a change in how it is compiled.
        super().__init__(str(folder), f"{version('dawnrun')}-{jinja2.__version__}-%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        # A damaged copy is compiled again.
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        # Pages must load on a full disk too.
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)
