"""Find a log's files, and open each as a table that SQL can select from."""
