"""What a trained model has learned, and the views of a dataset for training or testing it again."""
