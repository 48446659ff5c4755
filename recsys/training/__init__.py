"""The training loop with its step, optimiser, schedule and feed, for any number of workers."""
