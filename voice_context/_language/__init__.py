"""One tokeniser, one reader of spoken time, and every word list."""
