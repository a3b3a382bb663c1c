"""Python imports this as it starts. Any version may, so the syntax is that of Python 2."""

import os
import sys

hooks = os.path.dirname(__file__)
sys.path[:] = [each for each in sys.path if each != hooks]
if sys.version_info >= (3, 8):
    with open(os.path.join(hooks, "python_runners.py"), "rb") as source:
        # Coverage tools pass over code that has no file, so it cannot lower a project's figure.
        exec(compile(source.read(), "<dawnrun>", "exec"), {"__name__": "dawnrun", "HOOKS": hooks})

# This module hides any other of its name, which must still run.
this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = this
