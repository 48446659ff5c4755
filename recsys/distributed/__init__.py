"""Run training, searches and scoring on a Ray cluster. No other package imports Ray."""
