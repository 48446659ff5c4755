"""Compute training-split statistics in bounded memory, divided among workers and cached."""
