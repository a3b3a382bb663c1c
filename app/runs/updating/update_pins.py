"""`update_pins.py FILE [PACKAGE...]` updates a requirements file's pins, inside a run's sandbox."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

# One with a marker may be pinned lower on purpose, for another Python.
PIN = re.compile(r"(?m)^([\w.-]+)((?:\[.*\])?)( *== *)(\d[\w.!+]*)(?=[ \t]*(#.*)?\r?$)")
COMPILED_BY = re.compile(r"(?m)^#\s+((?:uv pip |pip-)compile\b.*)")


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def newest(file: Path) -> dict[str, str]:
    """Returns the version that uv or pip would install of each package."""
    pip = "uv pip install --reinstall --upgrade" if shutil.which("uv") else "pip install --ignore-installed"
    said = subprocess.run([*pip.split(), "--dry-run", "-r", file], capture_output=True, text=True)
    if said.returncode:
        sys.exit(said.stderr)
    chosen = " ".join(re.findall(r"(?m)^(?: \+|Would install)( .*)", said.stdout + said.stderr))
    return {normalized(name): version for name, version in re.findall(r" (\S+)(?:==|-)(\d\S*)", chosen)}


def update(file: Path, names: list[str]) -> None:
    text = file.read_bytes().decode("utf-8-sig")
    if header := COMPILED_BY.search(text):
        options = [f"--upgrade-package={name}" for name in names] or ["--upgrade"]
        # Its paths start where it was run, which is the file's folder or one above.
        inputs = re.findall(r"[\w./-]+\.(?:in|toml|py|cfg)\b", header[1])
        folder = next((up for up in file.parents if all((up / each).exists() for each in inputs)), None)
        sys.exit(
            subprocess.call(f"{header[1].strip()} --quiet {shlex.join(options)}", shell=True, cwd=folder)
        )
    if "--hash" in text:
        sys.exit(f"{file.name} has hashes, and its first lines name no command that compiles it.")
    file.write_bytes(PIN.sub(r"\1\2", text).encode())
    versions = {name: new for name, new in newest(file).items() if name in map(normalized, names or [name])}
    file.write_bytes(
        PIN.sub(
            lambda pin: "".join(pin.groups()[:3]) + versions.get(normalized(pin[1]), pin[4]), text
        ).encode()
    )


if __name__ == "__main__":
    update(Path(sys.argv[1]).absolute(), sys.argv[2:])
