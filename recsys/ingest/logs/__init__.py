"""From a log's rows to its clicks: whose they are, their order, and which rows are none."""
