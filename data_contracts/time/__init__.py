"""Reading times, and placing them on a calendar."""
