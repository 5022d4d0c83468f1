"""What every subject makes for a Shop, as JSON."""

from typing import Any

GROUP = "bench.netctl.io"


def children(name: str, image: str, replicas: int, prices: str) -> list[dict[str, Any]]:
    """Return a Shop's ConfigMap, Service and Deployment."""
    labels = {"shop": name}
    container = {
        "name": "web",
        "image": image,
        "ports": [{"name": "http", "containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    service = {"clusterIP": "None", "selector": labels, "ports": [{"port": 8080}]}
    parts = [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"PRICES": prices}},
        {"apiVersion": "v1", "kind": "Service", "spec": service},
        {"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment},
    ]
    return [part | {"metadata": {"name": name, "labels": labels}} for part in parts]
