"""The API group of each built-in kind, which the `kubernetes` package's models do not record."""

import re

_KINDS = {
    "": "Binding ComponentStatus ConfigMap Endpoints LimitRange Namespace Node PersistentVolume "
    "PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service "
    "ServiceAccount",
    "admissionregistration.k8s.io": "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding "
    "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding "
    "ValidatingWebhookConfiguration",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "authentication.k8s.io": "SelfSubjectReview TokenRequest TokenReview",
    "authorization.k8s.io": "LocalSubjectAccessReview SelfSubjectAccessReview "
    "SelfSubjectRulesReview SubjectAccessReview",
    "autoscaling": "HorizontalPodAutoscaler Scale",
    "batch": "CronJob Job",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest",
    "coordination.k8s.io": "Lease LeaseCandidate",
    "discovery.k8s.io": "EndpointSlice",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "internal.apiserver.k8s.io": "StorageVersion",
    "lifecycle.k8s.io": "Eviction EvictionRequest",
    "networking.k8s.io": "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodDisruptionBudget",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate "
    "ResourcePoolStatusRequest ResourceSlice",
    "scheduling.k8s.io": "CompositePodGroup PodGroup PriorityClass Workload",
    "storage.k8s.io": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment "
    "VolumeAttributesClass",
    "storagemigration.k8s.io": "StorageVersionMigration",
}
_GROUPS = {kind: group for group, kinds in _KINDS.items() for kind in kinds.split()}
_CLUSTER_SCOPED = (
    "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding "
    "ClusterTrustBundle ComponentStatus CustomResourceDefinition DeviceClass DeviceTaintRule "
    "FlowSchema IPAddress IngressClass Namespace Node PersistentVolume PriorityClass "
    "PriorityLevelConfiguration ResourceSlice RuntimeClass SelfSubjectAccessReview "
    "SelfSubjectReview SelfSubjectRulesReview ServiceCIDR StorageClass StorageVersionMigration "
    "SubjectAccessReview TokenReview VolumeAttachment VolumeAttributesClass "
    "ResourcePoolStatusRequest StorageVersion " + _KINDS["admissionregistration.k8s.io"]
).split()
_AMBIGUOUS = {
    "AuthenticationV1TokenRequest": ("authentication.k8s.io/v1", "TokenRequest"),
    "V1Eviction": ("policy/v1", "Eviction"),
    "CoreV1Event": ("v1", "Event"),
    "EventsV1Event": ("events.k8s.io/v1", "Event"),
    "ResourceV1ResourceClaim": ("resource.k8s.io/v1", "ResourceClaim"),
}
_CLASS_NAME = re.compile(r"(V\d+(?:(?:alpha|beta)\d+)?)([A-Z]\w*)")


def identify(class_name: str) -> tuple[str, str] | None:
    """Turn `V1Deployment` into `("apps/v1", "Deployment")`; None if it is no whole object."""
    match = _CLASS_NAME.fullmatch(class_name)
    if class_name in _AMBIGUOUS or not match or match[2] not in _GROUPS:
        return _AMBIGUOUS.get(class_name)
    return f"{_GROUPS[match[2]]}/{match[1].lower()}".removeprefix("/"), match[2]


def namespaced(group: str, kind: str) -> bool | None:
    """Say whether a built-in kind is namespaced; None for any other kind."""
    if kind == "Event" and group in ("", "events.k8s.io"):
        return True
    return kind not in _CLUSTER_SCOPED if _GROUPS.get(kind) == group else None


def guess_plural(kind: str) -> str:
    """Give the resource name that a kind has by convention. At run time, discovery decides."""
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return name + "es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name + "s"
