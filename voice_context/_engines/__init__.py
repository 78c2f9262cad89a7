"""Shortening a host's message list."""
