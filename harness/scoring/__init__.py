"""Scoring predictions, and comparing models and schemes."""
