# Logs, datasets and runs in a bucket. Its keys come from the Secret s3-credentials.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: recsys
    behavior: merge
    literals:
      - STORE=s3://YOUR_BUCKET
      - RECSYS_RUNS=s3://YOUR_BUCKET/runs
      # For a store that is not AWS:
      # - AWS_ENDPOINT_URL=http://minio.minio:9000
      # - AWS_DEFAULT_REGION=us-east-1
