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
            - --controllers=managedcluster
            - --cloud-config=/etc/netctl/gce.conf
          volumeMounts:
            - {name: config, mountPath: /etc/netctl, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: netctl}
