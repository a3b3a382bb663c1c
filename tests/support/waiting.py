import time


def eventually(look, *, seconds=60):
    """Wait for another thread or process, and return the first thing that `look` finds."""
    began = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - began
        assert waited < seconds, f"Still waiting after {seconds} s."
        # Looking takes processor time from what is waited for, so a long wait looks less often.
        time.sleep(min(0.02 + waited / 8, 0.3))
    return found
