"""What `outsample inspect` finds in a table, and the files that it writes."""
