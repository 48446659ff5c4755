"""A search for settings: its record, what it tries next, and its report. It knows no Ray."""
