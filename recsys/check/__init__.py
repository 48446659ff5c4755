"""`recsys check`: prove that training works on this machine or cluster, and say how fast."""
