apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cloud-controller-manager
  namespace: kube-system
spec:
  template:
    metadata:
      labels:
        netctl.io/metrics: "true"
    spec:
      containers:
        # Named only so that it stays first, and so kubectl's default.
        - name: cloud-controller-manager
        - name: netctl
          image: netctl:0.2.0
          args:
            - run
            - --cloud-config=/etc/kubernetes/cloud.config
            - --cluster-cidr=$(CLUSTER_CIDR)
            # The pod is on the host's network, where Kubernetes has ports from 10248 to 10260.
            - --metrics-bind-address=:10280
            - --health-probe-bind-address=127.0.0.1:10281
          env:
            - name: CLUSTER_CIDR
              valueFrom:
                secretKeyRef: {name: netctl, key: cluster-cidr}
            # As its neighbour does, so that it works before Services do.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
          ports:
            - {name: netctl-metrics, containerPort: 10280}
            - {name: netctl-health, containerPort: 10281}
          startupProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: netctl-health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: netctl-health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: netctl-health}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled leader can miss the renewal of its Lease.
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # The executable unpacks itself here.
            - {name: netctl-tmp, mountPath: /tmp}
            - {name: cloudconfig, mountPath: /etc/kubernetes/cloud.config, readOnly: true}
      volumes:
        - {name: netctl-tmp, emptyDir: {}}
