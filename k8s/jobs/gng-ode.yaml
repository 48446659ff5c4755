# Trains on the dataset of the prepare job.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gng-ode
spec:
  suspend: true
  entrypoint: >-
    python jobs/train_gngode.py --data $STORE/datasets/sessions --workers $WORKERS
    --metrics-port 9464 --metrics-host 0.0.0.0
