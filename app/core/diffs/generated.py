"""Tells the files that a tool writes, which a review starts with folded, from those that people read."""

import fnmatch
import re
from contextlib import suppress

from pathspec import GitIgnoreSpec

from app.core.projects.artifacts import Artifact, artifact_of

NAMES = (
    "*.lock *.lockb *.lockfile *.lock.hcl *.lock.json *-lock.json *-lock.yaml npm-shrinkwrap.json "
    "pylock*.toml go.sum go.work.sum Package.resolved .pnp.* "
    "*.min.js *.min.css *.js.map *.css.map *_pb2.py *_pb2.pyi *_pb2_grpc.py *.pb.go *.pb.cc *.pb.h "
    "*.g.dart *.Designer.cs *.generated.*"
)
_NAME = re.compile("|".join(map(fnmatch.translate, NAMES.split())))
_ATTRIBUTE = re.compile(r"^([^#\s]\S*)[ \t].*?(?<!\S)([-!]?)linguist-generated(=false)?", re.MULTILINE)
# A comment in the first lines of a diff that starts at the top of the file.
_SAYS_SO = re.compile(
    rb"@@ -\S+ \+1\b.*\n(?:.*\n){0,4}?[ +][^\w\n]+(?:@generated|Code generated .*DO NOT EDIT)"
)


class GeneratedFiles:
    def __init__(self, attributes: str) -> None:
        """Reads a repository's own `linguist-generated` attributes, which outrank the names."""
        self._rules: list[tuple[GitIgnoreSpec, bool]] = []
        for pattern, unset, is_false in _ATTRIBUTE.findall(attributes):
            # Git passes over a pattern that it cannot read, too.
            with suppress(ValueError):
                self._rules.insert(0, (GitIgnoreSpec.from_lines([pattern]), not (unset or is_false)))

    def includes(self, path: str, diff: bytes) -> bool:
        for pattern, is_generated in self._rules:
            if pattern.match_file(path):
                return is_generated
        return bool(
            _NAME.match(path.rpartition("/")[2])
            or artifact_of(path) in (Artifact.CACHE, Artifact.DEPENDENCY)
            or _SAYS_SO.match(diff[:1000])
        )
