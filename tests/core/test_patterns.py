import re
from pathlib import Path

import app


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, which Debian 12 has, matches `(?:x)*+` wrongly. Write `(?>(?:x)*)`."""
    sources = {file: file.read_text() for file in Path(app.__file__).parent.rglob("*.py")}

    assert [file for file, text in sources.items() if re.search(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+", text)] == []
