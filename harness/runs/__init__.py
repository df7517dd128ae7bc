"""A whole run: planning it, running it, storing it and reading it back."""
