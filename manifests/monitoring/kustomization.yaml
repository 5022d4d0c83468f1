# For the Prometheus Operator. Apply it in a namespace from which your Prometheus takes both kinds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - alerts.yaml
  - podmonitor.yaml
