apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: every-job
spec:
  backoffLimit: 3  # A retry runs the same command, which resumes.
  shutdownAfterJobFinishes: true
  # KubeRay's own submitter has no security context, and the namespace would refuse it.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      serviceAccountName: recsys
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: recsys
          envFrom:  # Its shell fills in the entrypoint's variables.
            - configMapRef: {name: recsys}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
