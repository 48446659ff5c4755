"""What a worker does for a command: train a run to its end, evaluate it, or time its steps."""
