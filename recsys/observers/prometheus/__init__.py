"""Metrics for Prometheus. The command's own process serves those of all its workers and trials."""
