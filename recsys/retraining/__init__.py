"""Daily retraining: train on a new log, compare with the live model, and publish."""
