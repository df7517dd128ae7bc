"""From a file to checked samples and folds."""
