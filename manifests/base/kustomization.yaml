# What controllers/, managedcluster/ and webhooks/ have in common. Each gives it a namespace of its
# own, and its arguments.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
