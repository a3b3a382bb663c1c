"""The tools that MCP clients and Create with Agent get. They call the running server's API."""
