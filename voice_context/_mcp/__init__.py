"""The MCP server, whatever carries it."""
