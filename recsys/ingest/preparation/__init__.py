"""From a table of clicks to a dataset folder."""
