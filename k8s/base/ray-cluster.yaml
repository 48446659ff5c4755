# A standing cluster for `ray job submit`. Each RayJob gets a cluster of its own with this spec.
# The cpu and gpu components size it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: recsys
spec:
  rayVersion: "2.61.0"  # The image's, from constraints.txt.
  # KubeRay gives this token to the head, the autoscaler, the workers and a job's submitter.
  authOptions:
    mode: token
    secretName: ray-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &container-security
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # It runs the command, and trains nothing.
      object-store-memory: "500000000"
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
          karpenter.sh/do-not-disrupt: "true"
      spec:
        serviceAccountName: recsys
        affinity:  # No spot node, by the labels of Karpenter, EKS, GKE and AKS.
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
                    - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
                    - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
                    - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
                    - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: recsys
            securityContext: *container-security
            envFrom: &environment
              - configMapRef: {name: recsys}
              - secretRef: {name: s3-credentials, optional: true}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
              - {name: metrics, containerPort: 8080}
              - {name: recsys, containerPort: 9464}
            volumeMounts:
              - {name: shared-memory, mountPath: /dev/shm}
        volumes: &volumes
          # For Ray's object store and NCCL. What is used counts towards the pod's memory.
          - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 2Gi}}

  workerGroupSpecs:
    - groupName: workers
      minReplicas: 0
      rayStartParams:
        object-store-memory: "500000000"
      template:
        spec:
          serviceAccountName: recsys
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 60  # Ray drains for 30 s, in which a checkpoint is saved.
          securityContext: *pod-security
          containers:
            - name: ray
              image: recsys
              securityContext: *container-security
              envFrom: *environment
              ports:
                - {name: metrics, containerPort: 8080}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
          volumes: *volumes
