"""The server behind `voice-context serve`. `server.running` puts its parts together."""
