"""The journal, its migrations and the state file. All SQL lives here."""
