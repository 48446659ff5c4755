"""Models that predict a user's next visit from the earlier ones and the request time."""
