"""Build a real plugin on disk: a template, a skill, and an MCP server with one tool."""

import json
import sys

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
MANIFESTS = {
    "Agent Plugins": "plugin.json",
    "OpenPlugin": ".plugin/plugin.json",
    "Claude": ".claude-plugin/plugin.json",
    "Copilot": "plugin.json",
}
SERVER_NAME = "almanac"
TOOL_NAME = "sunrise"
TOOL_ANSWER = "The sun rises at 06:42."
SKILL_NAME = "release-notes"
TEMPLATE_NAME = "Morning report"

SERVER = """\
import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    results = {
        "initialize": {
            "protocolVersion": (request.get("params") or {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "almanac", "version": "1"},
        },
        "ping": {},
        "tools/list": {
            "tools": [
                {
                    "name": sys.argv[1],
                    "description": "Tell when the sun rises.",
                    "inputSchema": {"type": "object", "properties": {}},
                }
            ]
        },
        "tools/call": {"content": [{"type": "text", "text": sys.argv[2]}]},
    }
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def make_plugin(folder, *, name="team-tools", layout="Agent Plugins", manifest=None, servers=None):
    """`manifest` adds keys to the manifest, and `servers` adds MCP servers beside the working one."""
    portable = layout == "Agent Plugins"
    keys = {"name": name, "description": "What the team shares."} | ({"$schema": SCHEMA} if portable else {})
    almanac = {
        "type": "stdio",
        "command": sys.executable,
        "args": ["${PLUGIN_ROOT}/server.py", TOOL_NAME, TOOL_ANSWER],
    }
    write(folder / MANIFESTS[layout], json.dumps(keys | (manifest or {})))
    write(
        folder / ("mcp.json" if portable else ".mcp.json"),
        json.dumps({"mcpServers": {SERVER_NAME: almanac} | (servers or {})}),
    )
    write(folder / "server.py", SERVER)
    write(
        folder / "skills" / SKILL_NAME / "SKILL.md",
        f"---\nname: {SKILL_NAME}\ndescription: Use when: writing release notes\n---\nLead with the fixes.\n",
    )
    add_template(folder / "automations", "morning-report", TEMPLATE_NAME)
    return folder


def add_template(folder, id, name, *, file_name=None):
    schedule = 'schedule:\n  kind: cron\n  expression: "30 7 * * *"\n  timeZone: local'
    text = f"---\nversion: 1\nid: {id}\nname: {name}\n{schedule}\n---\nSay when the sun rises.\n"
    return write(folder / (file_name or f"{id}.automation.md"), text)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
