"""Recording Kubernetes Events."""
