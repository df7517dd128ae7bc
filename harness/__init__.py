"""How well a model does on unseen data, and how much a random split flatters it."""

__version__ = "0.1.0"
