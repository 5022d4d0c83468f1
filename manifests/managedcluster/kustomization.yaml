# The managedcluster controller. Needs the Secret `netctl`, with the key gce.conf.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: netctl-managedcluster
resources:
  - ../base
  - rbac.yaml
patches:
  - path: patch.yaml
