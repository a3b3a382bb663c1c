import os
import time

from app.maintenance import housekeeping
from app.system.data_folder import DataFolder


def test_the_least_recently_used_setup_caches_go_first(tmp_path):
    folder, now = DataFolder(tmp_path), time.time()
    for name, days in {"new": 1, "older": 2, "forgotten": 40}.items():
        (home := folder.setup_caches / name / "home").mkdir(parents=True)
        (home / ".file").write_bytes(os.urandom(1 if name == "forgotten" else 100_000))
        os.utime(home.parent, (0, now - days * 86_400))

    housekeeping.trim_setup_caches(folder, now=now, most_bytes=150_000)

    assert [file.parts[-3] for file in folder.setup_caches.glob("*/home/.file")] == ["new"]
