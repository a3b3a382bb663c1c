"""A worktree's own store of git objects, so that a strict run can commit and not write the repository's."""

import hashlib
import os
import re
import tempfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from app.core.limits import MIB
from app.system.sandbox.untrusted_folder import UntrustedFolder

LARGEST_OBJECT = 256 * MIB
_HASHES = {40: "sha1", 64: "sha256"}


@dataclass(frozen=True)
class PrivateObjects:
    # The repository's `objects`.
    shared: Path
    # Dawnrun's own folder about the worktree.
    state: Path

    @property
    def own(self) -> Path:
        return self.state / "own-objects"

    @property
    def shared_seen_at(self) -> Path:
        return self.state / "shared-objects"

    def mounts(self) -> dict[Path, Path]:
        """Puts the private store in the shared one's place, with the shared one as its alternate."""
        info, no_packs = self.state / "objects-info", self.state / "no-packs"
        for folder in (self.own, self.shared_seen_at, info, no_packs):
            folder.mkdir(parents=True, exist_ok=True)
        for name in ("info", "pack"):
            UntrustedFolder(self.own).make_folder(name)
        stores = (self.shared_seen_at, *alternates_of(self.shared))
        (info / "alternates").write_bytes(b"".join(bytes(store) + b"\n" for store in stores))
        return {
            self.shared_seen_at: self.shared,
            self.shared: self.own,
            self.shared / "info": info,
            self.shared / "pack": no_packs,
        }

    def share(self) -> None:
        """Copy each new object whose content matches its name into the repository."""
        for path in self.own.glob("[0-9a-f][0-9a-f]/*"):
            name, target = f"{path.parent.name}/{path.name}", self.shared / path.parent.name / path.name
            if target.exists() or not re.fullmatch(r"[0-9a-f]{38}|[0-9a-f]{62}", path.name):
                continue
            content = UntrustedFolder(self.own).read(name, limit=LARGEST_OBJECT)
            if content and _is_named(content, name.replace("/", "")):
                target.parent.mkdir(exist_ok=True)
                descriptor, draft = tempfile.mkstemp(prefix="tmp_obj_", dir=target.parent)
                with os.fdopen(descriptor, "wb") as file:
                    file.write(content)
                    os.fchmod(descriptor, 0o444)
                Path(draft).replace(target)


def alternates_of(objects: Path) -> list[Path]:
    """The other stores that a repository borrows from, as after `git clone --reference`."""
    with suppress(OSError):
        lines = os.fsdecode((objects / "info/alternates").read_bytes()).splitlines()
        return [(objects / line).resolve() for line in lines if line and not line.startswith("#")]
    return []


def _is_named(compressed: bytes, name: str) -> bool:
    digest, stream = hashlib.new(_HASHES[len(name)]), zlib.decompressobj()
    try:
        # In pieces, since a small file can unpack to gigabytes.
        while piece := stream.decompress(compressed, 16 * MIB):
            digest.update(piece)
            compressed = stream.unconsumed_tail
    except zlib.error:
        return False
    return stream.eof and not stream.unused_data and digest.hexdigest() == name
