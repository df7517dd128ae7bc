"""Config groups: dataset, model, validation, optimizer and experiment."""
