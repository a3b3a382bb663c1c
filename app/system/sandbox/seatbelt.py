"""Turns a sandbox's rules into a profile for sandbox-exec, on macOS."""

from pathlib import Path

from app.system.sandbox.rules import Access, Rules, movable_parents


def seatbelt_profile(rules: Rules) -> str:
    lines = [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev"))',
        "(deny appleevent-send lsopen job-creation)",
        "(deny signal)",
        "(allow signal (target same-sandbox))",
    ]
    for path, access in rules.items():
        inside = f"(subpath {_quoted(path)})"
        # Metadata stays readable, or no path through a hidden folder could be resolved.
        lines.append(f"({'deny' if access is Access.NONE else 'allow'} file-read-data {inside})")
        lines.append(f"({'allow' if access is Access.WRITE else 'deny'} file-write* {inside})")
        if access is Access.NONE:
            lines.append(f"(deny network-outbound (remote unix-socket {inside}))")
    lines += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path in movable_parents(rules)]
    return "\n".join(lines)


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
