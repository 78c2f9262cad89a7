"""Summaries of talk, the engine slot, and the budget for attempts."""
