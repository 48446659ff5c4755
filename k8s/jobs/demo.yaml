# Trains on the built-in synthetic shop, for long enough to be seen in Prometheus.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: demo
spec:
  suspend: false
  entrypoint: >-
    python jobs/train_gngode.py --workers $WORKERS --set train.epochs=60 --set train.patience=60
    --metrics-port 9464 --metrics-host 0.0.0.0
