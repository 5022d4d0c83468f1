# As much of cloud-provider-gcp's DaemonSet as the sidecar relies on. Its account has no rights.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cloud-controller-manager, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cloud-controller-manager, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: stand-in}
  template:
    metadata:
      labels: {app: stand-in}
    spec:
      hostNetwork: true
      serviceAccountName: cloud-controller-manager
      containers:
        - name: cloud-controller-manager
          image: stand-in
          ports: [{containerPort: 10258}]
      volumes:
        - name: cloudconfig
          hostPath: {path: /etc/kubernetes/cloud.config}
