"""A leaderboard: its stored entries, and the standings that follow from them."""
