apiVersion: v1
kind: Namespace
metadata:
  name: netctl
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: netctl
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: netctl
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: netctl
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netctl
        netctl.io/metrics: "true"
    spec:
      serviceAccountName: netctl
      # netctl gives running reconciles 30 s, and exits within 45 s whatever they do.
      terminationGracePeriodSeconds: 55
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: netctl
      containers:
        - name: netctl
          image: netctl:0.2.0
          ports:
            - {name: netctl-metrics, containerPort: 8080}
            - {name: netctl-health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: netctl-health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: netctl-health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: netctl-health}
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
      volumes:
        - {name: netctl-tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: netctl
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: netctl
