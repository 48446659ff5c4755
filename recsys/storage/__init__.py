"""Paths on a disk or in an object store, with atomic writes."""
