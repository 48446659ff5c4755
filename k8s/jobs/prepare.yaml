# Turns the files in the store's logs/ into a dataset of sessions. It runs on the head.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: prepare
spec:
  suspend: true
  entrypoint: >-
    recsys prepare $STORE/logs --out $STORE/datasets/sessions
