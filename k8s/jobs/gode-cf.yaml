# Prepares the store's logs/ by user, and trains on that.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gode-cf
spec:
  suspend: true
  entrypoint: >-
    python jobs/train_godecf.py --data $STORE/logs --workers $WORKERS
    --metrics-port 9464 --metrics-host 0.0.0.0
