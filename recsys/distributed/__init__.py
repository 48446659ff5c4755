"""Ray. No other part of the package imports it."""
