"""Clean a log's rows into clicks: assign owners, put them in order, and drop non-clicks."""
