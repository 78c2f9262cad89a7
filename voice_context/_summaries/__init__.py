"""The tree of summaries of talk."""
