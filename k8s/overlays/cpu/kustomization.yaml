apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: recsys
resources:
  - ../../base
components:
  - ../../components/cpu
  - ../../components/volume
  - ../../components/monitoring
  - ../../jobs  # Last: it copies the cluster's spec as the components above have left it.
images:
  - {name: recsys, newTag: cpu}
