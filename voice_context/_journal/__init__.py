"""Named queries, in the SQL that every backend shares."""
