import time


def eventually(look, *, seconds=60):
    """Wait for another thread or process, and return the first thing that `look` finds."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s."
        time.sleep(0.02)
    return found
