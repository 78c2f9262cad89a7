"""Coding agents: setting them up, their hooks, and their plugins."""
