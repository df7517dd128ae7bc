"""Optimizers, the spaces they search and the loop that runs them. They know nothing of models."""
