"""From a user's files and frames to a DuckDB table of clicks."""
