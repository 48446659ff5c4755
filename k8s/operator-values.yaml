# For the Helm chart of KubeRay's operator.
env:
  # A job whose head doesn't answer for this long fails, and is never retried. The submitter's
  # probe asks for a retry within the default of 300 s, unless its new pods are slow to start.
  - {name: RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS, value: "3600"}
