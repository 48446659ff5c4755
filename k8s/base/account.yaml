# Every pod's. Bind a cloud role or `imagePullSecrets` to it. KubeRay lets it scale the workers, but
# only a head mounts its token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: recsys
