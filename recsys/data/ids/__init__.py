"""Read the item ids that a caller gives in a request or a filter, by the same rules as a log's."""
