"""From logs to datasets. No other package imports DuckDB, and it is loaded on first use."""
