"""From datasets on disk to batches. Nothing here knows a model."""
