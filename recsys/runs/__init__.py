"""The run folder: its documents and checkpoints, resuming, warm starts and migrations."""
