"""JSON-RPC over a WebSocket."""
