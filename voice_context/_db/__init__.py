"""The databases. Only here is a driver imported."""
