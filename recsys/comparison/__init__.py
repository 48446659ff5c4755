"""Compare runs on the same test examples, and run the experiments that make them."""
