from app.cli.connecting import connect


def mcp() -> None:
    """Offer the automations and their results to an MCP client, over standard input and output."""
    from app.mcp.results import RESULT_TOOLS
    from app.mcp.server import serve
    from app.mcp.tools import TOOLS

    serve("dawnrun", connect(), TOOLS | RESULT_TOOLS)
