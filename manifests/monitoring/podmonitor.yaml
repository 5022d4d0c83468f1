apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: netctl
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      netctl.io/metrics: "true"
  podMetricsEndpoints:
    - port: netctl-metrics
      interval: 30s
      relabelings:
        # Many of the metrics have the names that Go controllers use, so the alerts go by this.
        - {action: replace, targetLabel: job, replacement: netctl}
