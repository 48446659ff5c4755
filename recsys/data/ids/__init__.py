"""Item ids that a caller gives in a request or a filter, read as those of a log are."""
