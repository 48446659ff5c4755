# It has no login, so it has no Service: `kubectl port-forward deployment/tensorboard 6006`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorboard
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tensorboard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tensorboard}
    spec:
      serviceAccountName: recsys
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tensorboard
          image: recsys
          # The fast loader can't read S3.
          command: [tensorboard, --logdir=$(RECSYS_RUNS), --host=127.0.0.1, --load_fast=false]
          envFrom:
            - configMapRef: {name: recsys}
            - secretRef: {name: s3-credentials, optional: true}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
