apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: recsys
resources:
  - ../../base
components:
  - ../../components/gpu
  - ../../components/s3
  - ../../components/monitoring
  - ../../jobs  # Last: it copies the cluster's spec as the components above have left it.
images:
  - {name: recsys, newName: YOUR_REGISTRY/recsys, newTag: cuda}
