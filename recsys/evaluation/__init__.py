"""Rank the whole catalogue, and compute metrics and significance tests from the ranks."""
