# Up to two pods of four GPUs, which may be on spot nodes. Between pods NCCL uses TCP, even on one
# node, so a pod should take all the GPUs of its node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: recsys
    behavior: merge
    literals:
      - WORKERS=4  # one for each GPU of a pod
      - RECSYS_CLUSTER_MAX_GPUS=8  # of maxReplicas pods
      - RECSYS_CLUSTER_MAX_CPUS=48
patches:
  - target: {kind: RayCluster}
    patch: |-
      - op: add
        path: /spec/headGroupSpec/template/spec/containers/0/resources
        value:
          requests: {cpu: "2", memory: 12Gi}
          limits: {cpu: "4", memory: 12Gi}
      - {op: add, path: /spec/workerGroupSpecs/0/maxReplicas, value: 2}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          requests: {cpu: "24", memory: 96Gi, nvidia.com/gpu: "4"}
          limits: {cpu: "24", memory: 96Gi, nvidia.com/gpu: "4"}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/tolerations
        value:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
          - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
