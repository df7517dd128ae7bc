"""Load the built-in datasets from their source files. Each loader returns one tidy table."""
