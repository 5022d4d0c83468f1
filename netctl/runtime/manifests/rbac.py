"""Least-privilege RBAC from what a program declares."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from netctl.api.codec import Json
from netctl.runtime.permissions import Grant
from netctl.runtime.program import Program

_RBAC = "rbac.authorization.k8s.io"


def rbac_for(
    program: Program,
    namespace: str,
    watched: Iterable[str] | None = None,
    *,
    lease_name: str | None = None,
    lease_namespace: str | None = None,
    sharded: bool = False,
    self_signed: bool = False,
    name: str | None = None,
) -> list[Json]:
    """Return a ServiceAccount in `namespace`, and the roles and bindings that it needs.

    All are called `name`, by default the program's.
    """
    name = name or program.name
    scope = sorted(watched or program.namespaces or ())
    lease = lease_namespace or namespace, lease_name
    needed = declared_grants(program) | runtime_grants(
        program, *lease, scope=scope, sharded=sharded
    )
    if self_signed:
        needed = needed.union(*(server.self_signed_grants(namespace) for server in program.servers))
    metadata = {"name": name, "namespace": namespace}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    return [account, *roles(name, needed, metadata, scope)]


def declared_grants(program: Program) -> set[Grant]:
    """Return what the informers, controllers and `allow` calls ask for."""
    return program.grants.union(*(controller.grants for controller in program.controllers))


def runtime_grants(
    program: Program,
    namespace: str,
    lease_name: str | None = None,
    *,
    scope: Sequence[str] = (),
    sharded: bool = False,
) -> set[Grant]:
    """Return what the manager itself needs: its Lease, and Events."""
    if not program.has_leader_work:
        return set()
    lease = Grant("coordination.k8s.io", "leases", "create", namespace=namespace)
    needed = {
        lease,
        *(lease._replace(verb=v, name=lease_name or program.name) for v in ("get", "update")),
    }
    if sharded:  # each replica has a Lease of its own, with a random name
        needed |= {lease._replace(verb=v) for v in ("get", "list", "watch", "update", "delete")}
    places = {""}
    scoped = [found for found in program.informers if found not in program.unscoped]
    if scope or (scoped and not program.unscoped):
        # Events go where their object is; those about cluster-scoped objects, in `default`.
        places = {*scope, *(place for found in scoped for place in found.namespaces or ())}
        if not all(controller.informer.kind.namespaced for controller in program.controllers):
            places.add("default")
    events = [(verb, place) for verb in ("create", "patch") for place in places]
    return needed | {Grant("events.k8s.io", "events", verb, "", place) for verb, place in events}


def roles(
    name: str, needed: Iterable[Grant], account: Json, scope: Iterable[str] = ()
) -> list[Json]:
    """Return roles called `name` with these grants, bound to the ServiceAccount `account`.

    `scope` narrows the grants on kinds that are known to be namespaced.
    """
    by_place: dict[str, set[Grant]] = defaultdict(set)
    for grant in needed:
        narrowed = scope if grant.namespaced and not grant.namespace else ()
        for place in narrowed or [grant.namespace]:
            by_place[place].add(grant)
    objects: list[Json] = []
    for place, held in sorted(by_place.items()):
        kind = "Role" if place else "ClusterRole"
        head = {"apiVersion": f"{_RBAC}/v1", "kind": kind}
        metadata = {"name": name} | ({"namespace": place} if place else {})
        objects.append(head | {"metadata": metadata, "rules": _rules(held)})
        objects.append(
            head
            | {
                "kind": f"{kind}Binding",
                "metadata": metadata,
                "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", **account}],
            }
        )
    return objects


def _rules(held: Iterable[Grant]) -> list[Json]:
    verbs: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for grant in held:
        verbs[grant.group, grant.resource, grant.name].add(grant.verb)
    rules = []
    for (group, resource, name), granted in sorted(verbs.items()):
        if name:
            granted = granted - verbs.get((group, resource, ""), set())
        if granted:
            named = {"resourceNames": [name]} if name else {}
            rules.append(
                {"apiGroups": [group], "resources": [resource], **named, "verbs": sorted(granted)}
            )
    return rules
