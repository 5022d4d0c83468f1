apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: netctl
spec:
  groups:
    - name: netctl
      rules:
        # The server renews even a quiet watch every 30 s.
        - alert: NetctlInformerStalled
          expr: netctl_informer_seconds_since_contact{job="netctl"} > 120
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.pod }} has stopped hearing of changes to {{ $labels.kind }}."
            description: Its log and /readyz give the cause. Check the API server, RBAC and the CRD.
        - alert: NetctlQueueGrowing
          expr: |
            sum without (priority) (workqueue_depth{job="netctl"}) > 20
            and sum without (priority) (deriv(workqueue_depth{job="netctl"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.name }} is falling behind, with {{ $value }} objects waiting."
            description: Look for a slow cloud or API server. Raise --workers or --kube-api-qps.
        # A 403 is left to the next alert, because netctl works without the permission to list.
        - alert: NetctlCloudFailing
          expr: |
            sum without (result) (rate(netctl_cloud_calls_total{job="netctl", result=~"unavailable|unauthenticated|disabled|quota"}[10m]))
            / sum without (result) (rate(netctl_cloud_calls_total{job="netctl"}[10m])) > 0.25
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: "{{ $value | humanizePercentage }} of {{ $labels.pod }}'s cloud calls fail."
            description: GKENetworkParamSets keep their conditions, and new ones get none. The log gives the cause.
        # A write is retried at least every 5 minutes, but a cluster that fails is never made again.
        - alert: NetctlCloudWriteFailed
          expr: increase(netctl_cloud_write_failures_total{job="netctl", result!~"unavailable|busy|exists"}[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: "Google Cloud has refused a write of {{ $labels.pod }}: {{ $labels.result }}."
            description: The conditions and Events of the GCPManaged objects give the cause.
        - alert: NetctlCloudWriteStuck
          expr: increase(netctl_cloud_write_failures_total{job="netctl", result=~"unavailable|busy|exists"}[10m]) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.pod }} has been retrying a cloud write for an hour: {{ $labels.result }}."
            description: The conditions of the GCPManaged objects say what it waits for.
        - alert: NetctlReconcilesFailing
          expr: rate(controller_runtime_reconcile_errors_total{job="netctl"}[6m]) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.controller }} keeps failing in {{ $labels.pod }}."
            description: The log names the object. Check IAM, RBAC and --cluster-cidr.
        - alert: NetctlNoLeader
          expr: max by (namespace, name) (leader_election_master_status{job="netctl"}) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "No replica holds the Lease {{ $labels.namespace }}/{{ $labels.name }}."
            description: Nothing is reconciled. Check who holds it, and the RBAC for it.
        - alert: NetctlDown
          expr: max by (namespace) (up{job="netctl"}) == 0 or absent(up{job="netctl"})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of netctl answers Prometheus.
            description: Check the pods, and that Prometheus has taken up the PodMonitor.
