"""Recommend from a trained run, for one request or into a file, and export it for serving."""
