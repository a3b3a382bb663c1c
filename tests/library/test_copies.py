import io
import stat
from zipfile import ZipFile, ZipInfo

import pytest

from app.core.problems import Invalid
from app.library.copies import MAX_BYTES, fingerprint, pack, unpack
from tests.support.plugins import make_plugin, write


def test_a_copy_keeps_modes_and_inner_links_and_drops_git_and_outer_links(tmp_path):
    source, copy = make_plugin(tmp_path / "source"), tmp_path / "copies" / "one"
    write(source / "bin" / "run", "#!/bin/sh\n").chmod(0o755)
    write(source / ".git" / "config", "")
    (source / "inner").symlink_to(source / "bin" / "run")
    (source / "outer").symlink_to(write(tmp_path / "secret", "secret"))

    unpack(pack(source), copy)

    assert (copy / "inner").resolve() == copy / "bin" / "run"
    assert stat.S_IMODE((copy / "inner").stat().st_mode) == 0o755
    assert not {".git", "outer"} & {path.name for path in copy.iterdir()}
    assert fingerprint(copy) == fingerprint(source)
    assert pack(copy) == pack(source)


def test_the_fingerprint_follows_contents_names_and_modes_but_not_times(tmp_path):
    file = write(tmp_path / "a", "1")
    seen = [fingerprint(tmp_path)]
    for change in (
        lambda: file.write_text("2"),
        lambda: file.chmod(0o700),
        lambda: file.rename(tmp_path / "b"),
    ):
        change()
        seen.append(fingerprint(tmp_path))
    (tmp_path / "b").touch()

    assert len(set(seen)) == 4
    assert fingerprint(tmp_path) == seen[-1]


def test_copying_again_replaces_the_old_copy(tmp_path):
    stale = write(tmp_path / "copy" / "stale", "")

    unpack(pack(make_plugin(tmp_path / "source")), stale.parent)

    assert fingerprint(stale.parent) == fingerprint(tmp_path / "source")


def test_an_oversized_or_missing_plugin_is_refused(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_BYTES + 1)

    with pytest.raises(Invalid, match="50 MiB"):
        pack(tmp_path)
    with pytest.raises(Invalid, match="no folder"):
        fingerprint(tmp_path / "gone")


def archive_of(name, mode, contents):
    buffer, member = io.BytesIO(), ZipInfo(name)
    member.external_attr = mode << 16
    with ZipFile(buffer, "w") as archive:
        archive.writestr(member, contents)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "archive",
    [b"junk", archive_of("../../out", stat.S_IFREG | 0o644, "x"), archive_of("link", stat.S_IFLNK, "../..")],
    ids=["damaged", "a path that leaves", "a link that leaves"],
)
def test_a_bad_archive_changes_nothing(tmp_path, archive):
    kept = write(tmp_path / "copy" / "kept", "")

    with pytest.raises(Invalid, match="Refresh"):
        unpack(archive, kept.parent)

    assert sorted(tmp_path.rglob("*")) == [kept.parent, kept]
