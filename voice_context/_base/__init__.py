"""Records, errors, settings, text, time and background work. Importing it loads nothing."""
