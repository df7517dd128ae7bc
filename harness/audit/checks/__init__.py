"""The audit's checks."""
