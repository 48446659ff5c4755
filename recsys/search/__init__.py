"""Hyperparameter search: its record, its proposals and its report. It doesn't import Ray."""
