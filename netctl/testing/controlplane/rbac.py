"""Installing a program's ServiceAccount and roles."""

from collections.abc import Iterable
from functools import partial

from netctl.api.codec import Json
from netctl.testing.controlplane.plane import ControlPlane
from netctl.testing.controlplane.process import wait_until

KINDS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def install_rbac(plane: ControlPlane, objects: Iterable[Json]) -> str:
    """Apply one ServiceAccount with its roles and bindings, and return its user name.

    The server's authorizer learns of them a moment after they are stored, so this waits for it.
    """
    objects = list(objects)
    for obj in objects:
        plane.apply(obj)
    [account] = (obj["metadata"] for obj in objects if obj["kind"] == "ServiceAccount")
    user = f"system:serviceaccount:{account['namespace']}:{account['name']}"
    for role in objects:
        for rule in role.get("rules", ()):
            allowed = partial(_allows, plane, user, role["metadata"].get("namespace", ""), rule)
            wait_until(allowed, f"the {role['kind']} {role['metadata']['name']} to take effect")
    return user


def _allows(plane: ControlPlane, user: str, namespace: str, rule: Json) -> bool:
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "verb": rule["verbs"][0],
        "name": rule.get("resourceNames", [""])[0],
        "namespace": namespace,
    }
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return bool(plane.request("POST", _REVIEWS, review)["status"]["allowed"])
