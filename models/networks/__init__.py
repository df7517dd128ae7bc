"""Torch modules that take windows of inputs, and the trainer that they share."""
