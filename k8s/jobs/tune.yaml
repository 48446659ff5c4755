# Searches on the dataset of the prepare job.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
spec:
  suspend: true
  entrypoint: >-
    python jobs/tune.py gng-ode --data $STORE/datasets/sessions --trials 20
    --metrics-port 9464 --metrics-host 0.0.0.0
