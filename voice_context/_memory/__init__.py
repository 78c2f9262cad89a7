"""One person's store, and the rules for writing, forgetting and moving it."""
