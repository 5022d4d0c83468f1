"""A Database owns a StatefulSet, a Service, a disruption budget and a generated password.

When its Pods are out of date, the operator evicts them one at a time, the primary last. Eviction
respects the disruption budget, as the StatefulSet's own rolling update would not. To change the
password, delete the Secret.

    python database.py dev
    python database.py manifests --image IMAGE | kubectl apply -f -
"""

import secrets
from collections.abc import Sequence

from database_api import AlphaDatabase, Database, downgrade, upgrade
from kubernetes.client import V1ObjectMeta, V1Secret, V1StatefulSet

import netctl

LABEL = "example.com/database"
SERVICE, BUDGET = netctl.kind("v1", "Service"), netctl.kind("policy/v1", "PodDisruptionBudget")
# Pod 0 is the primary, and the others follow it.
START = """
[ "$HOSTNAME" = "$DATABASE-0" ] || set -- --replicaof "$DATABASE-0.$DATABASE" 6379
exec valkey-server --dir /data --requirepass "$PASSWORD" --masterauth "$PASSWORD" "$@"
"""


class Secret(netctl.Resource, api_version="v1"):
    """Metadata only, so that no password is cached."""


class Pod(netctl.Resource, api_version="v1"):
    """A Pod's metadata and conditions."""

    status: netctl.Status = netctl.field(default_factory=netctl.Status)

    @property
    def ready(self) -> bool:
        found = self.status.condition("Ready")
        return bool(found and found.status == "True" and not self.metadata.deletion_timestamp)


manager = netctl.Manager("databases")
netctl.Webhooks(manager).convert(
    AlphaDatabase, Database, to_stored=upgrade, from_stored=downgrade, deprecated=True
)
pods = manager.informer(Pod, labels=LABEL)
pods.add_index("database", lambda pod: pod.metadata.labels[LABEL])
databases = manager.controller(
    Database,
    owns=[V1StatefulSet, SERVICE, BUDGET, manager.informer(Secret, labels=LABEL)],
    watches={pods: lambda pod: pod.metadata.labels[LABEL]},
    workers=4,
)
databases.allow(Pod, "evict")


@databases.reconcile
async def provide(db: Database, ctx: netctl.Context) -> netctl.Result | None:
    password_id = await ensure_password(db, ctx)
    # The Secret is not among these kinds, so it is not deleted as a child that is left over.
    stateful_set, *_ = await ctx.apply_children(
        db,
        stateful_set_for(db, password_id),
        service_for(db),
        budget_for(db),
        kinds=[V1StatefulSet, SERVICE, BUDGET],
    )
    seen = stateful_set["status"]
    # Until the StatefulSet's controller has seen this template, its revision is the old one's.
    known = seen.get("observedGeneration") == stateful_set["metadata"]["generation"]
    running = pods.lister.by_index("database", db.name, db.namespace)
    outdated = [pod for pod in running if known and revision(pod) != seen["updateRevision"]]

    blocked = False
    if pod := next_to_restart(outdated, running, db.spec.replicas):
        try:
            if await ctx.client.evict(pod):
                ctx.event(db, "Restarting", f"Evicted {pod.name}")
        except netctl.TooManyRequests:
            blocked = True

    async with ctx.status(db) as status:
        status.ready_replicas = sum(pod.ready for pod in running)
        complete = known and status.ready_replicas == len(running) == db.spec.replicas
        reason = "Serving" if complete else "Starting"
        if outdated:
            reason = "EvictionBlocked" if blocked else "Restarting"
        status.set_condition("Ready", reason == "Serving", reason=reason)
    # A change to the budget wakes this sooner. But the server may also just have been busy.
    return netctl.Result(requeue_after=10) if blocked else None


async def ensure_password(db: Database, ctx: netctl.Context) -> str:
    """Generate the password if there is none, and return its Secret's UID."""
    secret: object = ctx.get(Secret, db.name)
    if secret is None:
        # Unlike `apply`, `create` can never overwrite a password that is in use.
        metadata = V1ObjectMeta(name=db.name, labels={LABEL: db.name})
        password = {"password": secrets.token_hex(24)}
        new = V1Secret(metadata=metadata, string_data=password, immutable=True)
        secret = await ctx.client.create(new, owner=db)
    return netctl.meta(secret).uid


def next_to_restart(outdated: Sequence[Pod], running: Sequence[Pod], replicas: int) -> Pod | None:
    """Choose an outdated Pod whose restart takes no second Pod out of service."""
    waiting = sorted(outdated, key=lambda pod: pod.name, reverse=True)  # the primary is last
    # One that is down anyway goes first, or a bad image could never be taken back.
    for pod in waiting:
        if not pod.ready and not pod.metadata.deletion_timestamp:
            return pod
    healthy = len(running) == replicas and all(pod.ready for pod in running)
    return waiting[0] if waiting and healthy else None


def revision(pod: Pod) -> str | None:
    """Return which of its StatefulSet's templates a Pod was made from."""
    return pod.metadata.labels.get("controller-revision-hash")


def child(db: Database, api_version: str, kind: str, spec: netctl.Json) -> netctl.Json:
    """Return an object that has the Database's name."""
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": db.name}, "spec": spec}


def service_for(db: Database) -> netctl.Json:
    """Return the headless Service that gives each Pod its name."""
    spec = {"clusterIP": "None", "selector": {LABEL: db.name}, "ports": [{"port": 6379}]}
    return child(db, "v1", "Service", spec)


def budget_for(db: Database) -> netctl.Json:
    """Return a budget that lets one Pod be down, whether for a restart or for a Node's drain."""
    spec = {
        "selector": {"matchLabels": {LABEL: db.name}},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    return child(db, "policy/v1", "PodDisruptionBudget", spec)


def stateful_set_for(db: Database, password_id: str) -> netctl.Json:
    """Return a StatefulSet that leaves the replacement of outdated Pods to this operator."""
    password = {"secretKeyRef": {"name": db.name, "key": "password"}}
    container = {
        "name": "database",
        "image": db.spec.image,
        "command": ["sh", "-c", START],
        "env": [
            {"name": "DATABASE", "value": db.name},
            {"name": "PASSWORD", "valueFrom": password},
        ],
        "resources": db.spec.resources or {},
        "readinessProbe": {"tcpSocket": {"port": 6379}},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    metadata = {"labels": {LABEL: db.name}, "annotations": {"example.com/password": password_id}}
    size = {"requests": {"storage": db.spec.storage}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": size}
    spec = {
        "replicas": db.spec.replicas,
        "serviceName": db.name,
        "selector": {"matchLabels": {LABEL: db.name}},
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "template": {"metadata": metadata, "spec": {"containers": [container]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return child(db, "apps/v1", "StatefulSet", spec)


if __name__ == "__main__":
    manager.main()
