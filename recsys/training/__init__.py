"""The training loop with its step, optimiser, schedule and data loader."""
