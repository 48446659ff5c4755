"""A run's settings: defaults, presets, files and `--set`, resolved once."""
