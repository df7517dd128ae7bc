"""Parse times, infer their frequency, and number their periods."""
