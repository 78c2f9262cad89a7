"""Coding agents: setting them up, their hooks, and the MCP server."""
