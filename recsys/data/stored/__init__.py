"""What a run stores of its data beside its weights: ids, counts and each task's own rows."""
