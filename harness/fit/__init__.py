"""Fitting a model on checked folds: its inputs, its search and its intervals."""
