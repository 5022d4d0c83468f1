# The three network controllers. Needs the Secret `netctl`, with the keys cluster-cidr and gce.conf.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: netctl-system
resources:
  - ../base
  - rbac.yaml
patches:
  - path: patch.yaml
