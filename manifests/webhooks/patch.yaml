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
            - --controllers=
            - --webhooks=ipaddress,shoot
            - --webhook-cert-dir=/etc/netctl/tls
          ports:
            - {name: netctl-webhook, containerPort: 9443}
          lifecycle:
            # Go on answering until the API server has heard that this pod is leaving.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: tls, mountPath: /etc/netctl/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: netctl-webhook}
