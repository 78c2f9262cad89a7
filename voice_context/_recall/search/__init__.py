"""Search over turns, items and kept texts. docs/recall.md explains the ranking."""
