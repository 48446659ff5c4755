"""Paths on a disk or in an object store, with writes that are whole or absent."""
