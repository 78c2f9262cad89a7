"""The JSON file, as a mirror of the journal that others may edit."""
