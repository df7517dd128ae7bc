"""The files behind the built-in datasets. Each loader returns one tidy table."""
