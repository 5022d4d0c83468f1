# Only for a cluster that lacks these kinds. One that has GKE's definitions should keep them, so
# no other folder includes this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
