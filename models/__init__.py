"""The models, and the protocols that a model follows."""
