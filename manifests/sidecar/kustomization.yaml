# Adds the three network controllers to cloud-provider-gcp's DaemonSet. List it under `components`
# in the kustomization that holds that DaemonSet. Needs the Secret `netctl` in kube-system, with
# the key cluster-cidr.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - path: patch.yaml
