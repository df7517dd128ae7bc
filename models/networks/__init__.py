"""Torch modules on windows, and the trainer that they share."""
