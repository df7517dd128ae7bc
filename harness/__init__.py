"""How well a model does on unseen data, and how much a random split flatters it."""
