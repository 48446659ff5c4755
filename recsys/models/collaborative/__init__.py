"""Models that recommend items to a user. Nodes are the users, then the items."""
