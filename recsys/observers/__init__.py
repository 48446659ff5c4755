"""What watches a run: the progress bar, its history, TensorBoard, Prometheus and MLflow."""
