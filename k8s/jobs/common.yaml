apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: every-job
spec:
  backoffLimit: 3  # A retry runs the same command, which resumes.
  activeDeadlineSeconds: 86400  # Else a job that waits for a lost pod holds the others without end.
  shutdownAfterJobFinishes: true
  # KubeRay never retries a job whose head has been silent for 300 s, but does retry one whose
  # submitter has failed. So each of the submitter's three pods gives up after about a minute.
  submitterConfig: {backoffLimit: 2}
  # KubeRay's own submitter has no security context, and the namespace would refuse it.
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      tolerations:  # If it is on the head's lost node, it is replaced now and not after 300 s.
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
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
          livenessProbe:  # `ray job logs --follow` would wait for a vanished head without end.
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 6
            exec:
              command:
                - python
                - -c
                - |
                  from os import environ as env
                  from urllib.request import ProxyHandler, Request, build_opener
                  job = f"http://{env['RAY_DASHBOARD_ADDRESS']}/api/jobs/{env['RAY_JOB_SUBMISSION_ID']}"
                  token = {"Authorization": f"Bearer {env['RAY_AUTH_TOKEN']}"}
                  build_opener(ProxyHandler({})).open(Request(job, headers=token), timeout=6)
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
