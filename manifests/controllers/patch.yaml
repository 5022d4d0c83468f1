apiVersion: apps/v1
kind: Deployment
metadata:
  name: netctl
spec:
  template:
    spec:
      containers:
        - name: netctl
          args:
            - run
            - --cloud-config=/etc/netctl/gce.conf
            - --cluster-cidr=$(CLUSTER_CIDR)
          env:
            - name: CLUSTER_CIDR
              valueFrom:
                secretKeyRef: {name: netctl, key: cluster-cidr}
          volumeMounts:
            - {name: config, mountPath: /etc/netctl, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: netctl}
