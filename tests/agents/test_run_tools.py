import asyncio
import json
import subprocess
import sys

import mcp

from app.agents.run_tools import FINDINGS_FILE, KNOWN_FINDINGS_FILE, NOTES_FILE, QUIET_FILE, run_tools_server
from app.core.limits import NOTES_BYTES
from tests.support.findings import found


def call(folder, *calls):
    server = run_tools_server(folder)
    program = mcp.StdioServerParameters(command=server.command, args=list(server.args), cwd=folder)

    async def session():
        async with mcp.Client(mcp.stdio_client(program, errlog=sys.__stderr__)) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(session())


def test_notes_replace_the_earlier_ones_unless_they_are_too_long(tmp_path):
    fitting = "é" * (NOTES_BYTES // 2)

    *saved, refused = call(tmp_path, *(("save_notes", {"notes": n}) for n in ("old", fitting, fitting + "x")))

    assert [result.is_error for result in (*saved, refused)] == [False, False, True]
    assert "the limit is 16 KiB" in refused.content[0].text
    assert (tmp_path / NOTES_FILE).read_text(encoding="utf-8") == fitting
    assert not (tmp_path / QUIET_FILE).exists()


def test_nothing_to_report_writes_its_file_even_beside_a_package_named_app(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("raise SystemExit(1)")

    call(tmp_path, ("nothing_to_report", {}))

    assert (tmp_path / QUIET_FILE).exists()


def test_a_wrong_call_is_explained_and_an_extra_argument_is_passed_over(tmp_path):
    calls = [("fly", {}), ("save_notes", {}), ("save_notes", {"notes": "a", "description": "Save"})]

    unknown, missing, extra = call(tmp_path, *calls)

    assert [each.is_error for each in (unknown, missing, extra)] == [True, True, False]
    assert "no tool named fly" in unknown.content[0].text and "notes" in missing.content[0].text


def test_importing_the_module_does_not_load_the_mcp_library():
    check = "import sys, app.agents.run_tools; sys.exit('mcp' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_findings_tools_refuse_what_would_be_lost_and_say_why(tmp_path):
    (tmp_path / KNOWN_FINDINGS_FILE).write_text(f"{json.dumps(found('old'))}\n{json.dumps(found('other'))}\n")
    (tmp_path / FINDINGS_FILE).write_text("".join(f"{json.dumps(found(f'k{n}'))}\n" for n in range(499)))

    results = call(
        tmp_path,
        ("report_finding", found("last")),
        ("report_finding", found("k0", "high")),
        ("resolve_finding", {"key": "old"}),
        ("list_findings", {"containing": "OTHER"}),
        ("report_finding", found("one more")),
        ("report_finding", found("k1", url="ftp://files")),
        ("resolve_finding", {"key": "typo"}),
    )

    *_, listed, too_many, bad_url, unknown = (result.content[0].text for result in results)
    assert [result.is_error for result in results] == [False] * 4 + [True] * 3
    assert json.loads(listed)["key"] == "other"
    assert "500 findings at most" in too_many and "url: " in bad_url and "the key 'typo'" in unknown
