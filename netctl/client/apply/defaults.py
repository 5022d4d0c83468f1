"""What the API server fills in or leaves out when it stores a built-in kind.

Without this, the first apply after each start would be sent, since what is stored differs from
what is wanted. A field that is missing here costs that one request. A wrong entry would skip an
apply that matters, so a test tries each of them on the server.

A place is named by the field that holds it, or by that and the one above: `ingress.ports`. Above
the top-level fields stands the kind's name.
"""

from typing import Any

from netctl.api.codec import Json

_RBAC = "rbac.authorization.k8s.io"
#: The API groups that the tables hold for. Other kinds can carry any JSON, under any names.
GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "discovery.k8s.io", "networking.k8s.io", "policy", _RBAC}
)
_TCP: Json = {"protocol": "TCP"}
_CONTAINER_LISTS: Json = {"env": [], "ports": [], "volumeMounts": []}

#: Giving one of these values is the same as not giving the field, for its ownership too. Either it
#: lies in a value that is owned as a whole, or it is an empty list that is owned item by item.
IMPLIED: dict[str, Json] = {
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "serviceAccountToken": {"expirationSeconds": 3600},
    "tolerations": {"key": "", "value": "", "effect": ""},
    "volumeClaimTemplates": {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "status": {"phase": "Pending"},
    },
    "volumeClaimTemplates.metadata": {"creationTimestamp": None, "labels": {}, "annotations": {}},
    "volumeClaimTemplates.spec": {"volumeMode": "Filesystem"},
    "ingress.ports": _TCP,
    "egress.ports": _TCP,
    "EndpointSlice.ports": _TCP | {"name": ""},
    "EndpointSlice.endpoints": {"conditions": {}},
    "roleRef": {"apiGroup": _RBAC},
    "containers": _CONTAINER_LISTS,
    "initContainers": _CONTAINER_LISTS,
    "template.spec": {"volumes": [], "initContainers": [], "imagePullSecrets": []},
}
_IMPLIED_BY_SUBJECT_KIND = {"ServiceAccount": "", "User": _RBAC, "Group": _RBAC}

_CONTAINER_ZEROS: Json = {"stdin": False, "stdinOnce": False, "tty": False, "workingDir": ""}
_PROBE_ZEROS: Json = {"initialDelaySeconds": 0}

#: These are owned but not stored, just as a null would be. That is not so for every False or "":
#: where Go has a pointer, as for `automountServiceAccountToken`, null means something else.
UNSTORED: dict[str, Json] = {
    "metadata": {"labels": {}, "annotations": {}},
    "ConfigMap": {"data": {}, "binaryData": {}},
    "Secret": {"data": {}},
    "Deployment.spec": {"minReadySeconds": 0, "paused": False},
    "StatefulSet.spec": {"minReadySeconds": 0},
    "DaemonSet.spec": {"minReadySeconds": 0},
    "Service.spec": {"publishNotReadyAddresses": False},
    "template.spec": {
        "hostNetwork": False,
        "hostPID": False,
        "hostIPC": False,
        "nodeSelector": {},
        "priorityClassName": "",
    },
    "containers": _CONTAINER_ZEROS,
    "initContainers": _CONTAINER_ZEROS,
    "env": {"value": ""},
    "resources": {"limits": {}, "requests": {}},
    "volumeMounts": {"readOnly": False, "subPath": ""},
    "volumes.persistentVolumeClaim": {"readOnly": False},
    "livenessProbe": _PROBE_ZEROS,
    "readinessProbe": _PROBE_ZEROS,
    "startupProbe": _PROBE_ZEROS,
}
_NOTHING: Json = {}


def normalised(value: Any, name: str, above: str = "") -> Any:
    """Rewrite fields of a built-in kind so that two ways to apply the same thing are equal.

    `name` is at first the kind's. Implied values are dropped, and unstored ones become None.
    """
    if isinstance(value, list):
        return [normalised(item, name, above) for item in value]
    if not isinstance(value, dict):
        return value
    place = f"{above}.{name}"
    implied = IMPLIED.get(place) or IMPLIED.get(name, _NOTHING)
    unstored = UNSTORED.get(place) or UNSTORED.get(name, _NOTHING)
    if name == "subjects" and (kind := str(value.get("kind"))) in _IMPLIED_BY_SUBJECT_KIND:
        implied = {"apiGroup": _IMPLIED_BY_SUBJECT_KIND[kind]}
    return {
        field: None
        if inner == [] or _is_listed(unstored, field, inner)
        else normalised(inner, field, name)
        for field, inner in value.items()
        if not _is_listed(implied, field, inner)
    }


def _is_listed(table: Json, field: str, value: object) -> bool:
    return field in table and table[field] == value and type(table[field]) is type(value)
