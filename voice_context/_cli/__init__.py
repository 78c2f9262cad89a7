"""The `voice-context` command. It parses, calls and prints."""
