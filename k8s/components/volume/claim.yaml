apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
spec:
  # This serves one node. Several need ReadWriteMany, and a storageClassName that offers it.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
