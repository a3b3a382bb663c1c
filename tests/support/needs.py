import os

import pytest


def need(present, what):
    """Skip on a developer's machine that lacks something; fail in CI."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}.")
    pytest.skip(f"Needs {what}.")
