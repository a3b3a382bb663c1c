"""`python -m tests.benchmarks [NAME...]` prints each goal beside what was measured, as a Markdown table."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import (
    apply,
    burst,
    commands,
    evidence,
    inbox,
    large_change,
    memory,
    one_due,
    pages,
    repositories,
    search,
    start,
    streaming,
    strict,
    updates,
    upkeep,
    worktree,
)

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module.measure
    for module in (
        burst,
        one_due,
        pages,
        search,
        inbox,
        repositories,
        commands,
        streaming,
        start,
        memory,
        worktree,
        evidence,
        large_change,
        strict,
        apply,
        updates,
        upkeep,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; all by default")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"There is no benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")

    began = time.monotonic()
    print("| Work | Goal | Measured | Baseline | Result |\n|---|---|---|---|---|", flush=True)
    for name in names:
        with tempfile.TemporaryDirectory(prefix="dawnrun-bench-") as folder:
            for row in BENCHMARKS[name](Path(folder)):
                print(row, flush=True)
    print(f"\nThis took {time.monotonic() - began:.0f} s.", file=sys.stderr)


main()
