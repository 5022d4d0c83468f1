# The IPAddress and Shoot validators. Needs cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: netctl-webhooks
resources:
  - ../base
  - rbac.yaml
  - certificate.yaml
  - registration.yaml
patches:
  - path: patch.yaml
