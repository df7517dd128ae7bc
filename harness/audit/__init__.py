"""The audit: a claim, its replay, and the findings."""
