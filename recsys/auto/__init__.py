"""`train auto`: choose a log's task and best model within a time budget, and write a report."""
