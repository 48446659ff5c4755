"""The workers of a run, and the ways to spread a model over them."""
