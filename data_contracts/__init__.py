"""Read a data file, validate it, build its samples and features, and check folds for leakage."""
