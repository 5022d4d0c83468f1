"""What every layer needs: time, errors, logs and metrics. Knows nothing of Kubernetes."""
