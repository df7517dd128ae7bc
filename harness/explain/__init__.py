"""Explaining a model's out-of-sample predictions."""
