"""Prompts that report findings, for a script and for the fake agent."""

import json
import shlex

from app.core.permissions.actions import RUN_TOOLS_SERVER


def found(key, severity="medium", **fields):
    return {"key": key, "severity": severity, "title": f"Trouble with {key}"} | fields


def gone(key, **fields):
    return {"key": key, "resolved": True} | fields


def reporting(*lines, then="echo I looked"):
    """A script that appends these lines. One that is not text is written as JSON."""
    words = " ".join(shlex.quote(each if isinstance(each, str) else json.dumps(each)) for each in lines)
    return f"printf '%s\\n' {words} >> \"$DAWNRUN_FINDINGS_FILE\"\n{then}"


def tool(name, **arguments):
    return {"mcp": RUN_TOOLS_SERVER, "tool": name, "arguments": arguments}
