"""Ranks against the whole catalogue, and the metrics of those ranks."""
