"""Audit a paper's claim, a table, a file of predictions or a user's code for leaks and errors."""
