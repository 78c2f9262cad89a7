"""Tests against programs that we did not write. `make test-real` runs them."""
