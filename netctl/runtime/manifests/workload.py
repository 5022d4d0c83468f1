"""The Deployment that runs a program, and its disruption budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from netctl.api.codec import Json

CERTIFICATE_FOLDER = "/etc/webhook-certificate"

_USER = 65532
# Seconds for the API servers to stop sending reviews to a pod that is about to be stopped.
_DRAIN = 5
# A manager gives running reconciles 30 s, and exits within 45 s whatever they do.
_GRACE = 55


@dataclass(frozen=True, kw_only=True)
class Workload:
    """How a program is deployed. The image's entrypoint is the program, and gets `args`."""

    name: str
    namespace: str
    image: str
    args: Sequence[str]
    replicas: int
    #: The labels by which the webhooks' Service finds the pods; None without webhooks.
    webhook_labels: Mapping[str, str] | None
    #: A TLS Secret to mount at `CERTIFICATE_FOLDER`.
    certificate_secret: str | None

    def objects(self) -> list[Json]:
        """Return the Deployment and its PodDisruptionBudget."""
        labels = {"app.kubernetes.io/name": self.name, **(self.webhook_labels or {})}
        metadata = {"name": self.name, "namespace": self.namespace}
        selector = {"matchLabels": labels}
        rollout = {
            "replicas": self.replicas,
            "selector": selector,
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            "template": {"metadata": {"labels": labels}, "spec": self._pod(selector)},
        }
        budget = {
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": selector,
        }
        return [
            {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}
            for version, kind, spec in (
                ("apps/v1", "Deployment", rollout),
                ("policy/v1", "PodDisruptionBudget", budget),
            )
        ]

    def _pod(self, selector: Json) -> Json:
        container = self._container()
        volumes: list[Json] = [{"name": "tmp", "emptyDir": {}}]
        if self.webhook_labels is not None:
            container["ports"].append({"name": "webhook", "containerPort": 9443})
            container["lifecycle"] = {"preStop": {"sleep": {"seconds": _DRAIN}}}
        if self.certificate_secret:
            volumes.append({"name": "tls", "secret": {"secretName": self.certificate_secret}})
            mount = {"name": "tls", "mountPath": CERTIFICATE_FOLDER, "readOnly": True}
            container["volumeMounts"].append(mount)
        spread = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
        return {
            "serviceAccountName": self.name,
            "terminationGracePeriodSeconds": _GRACE + _DRAIN,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _USER,
                "runAsGroup": _USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": [
                {"topologyKey": "kubernetes.io/hostname", **spread},
                {"topologyKey": "topology.kubernetes.io/zone", **spread},
            ],
            "containers": [container],
            "volumes": volumes,
        }

    def _container(self) -> Json:
        def probe(path: str, **timing: int) -> Json:
            return {"httpGet": {"path": path, "port": "health"}, **timing}

        own_namespace = {"fieldRef": {"fieldPath": "metadata.namespace"}}
        return {
            "name": "manager",
            "image": self.image,
            # Kubernetes would expand $(NAME), and reads $$ as $.
            "args": [word.replace("$", "$$") for word in self.args],
            "env": [{"name": "POD_NAMESPACE", "valueFrom": own_namespace}],
            "ports": [
                {"name": "metrics", "containerPort": 8080},
                {"name": "health", "containerPort": 8081},
            ],
            "startupProbe": probe("/healthz", periodSeconds=2, failureThreshold=60),
            "livenessProbe": probe("/healthz", timeoutSeconds=5),
            "readinessProbe": probe("/readyz", periodSeconds=5, timeoutSeconds=5),
            # No CPU limit: a throttled leader can miss the renewal of its Lease.
            "resources": {
                "requests": {"cpu": "50m", "memory": "128Mi"},
                "limits": {"memory": "512Mi"},
            },
            "securityContext": {
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        }
