from app.cli.lookup import connect


def mcp() -> None:
    """Offer the automations to an MCP client, over standard input and output."""
    from app.mcp.server import serve

    serve("dawnrun", connect())
