# Ray, gloo and NCCL pick ports freely, so within the namespace all are open.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: recsys
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    # The operator asks the head how a RayJob is doing, with the token.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kuberay-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: kuberay-operator}
      ports:
        - port: 8265
