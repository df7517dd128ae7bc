"""Fit models on folds: input preparation, tuning, predictions and prediction intervals."""
