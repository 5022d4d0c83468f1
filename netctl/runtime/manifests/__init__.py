"""The objects that a program needs in its cluster, made from its declarations."""

from collections.abc import Iterable

from netctl.api.codec import Json
from netctl.runtime.manifests.crds import crd_for
from netctl.runtime.manifests.rbac import rbac_for, roles
from netctl.runtime.program import Program

__all__ = ["crd_for", "manifests", "rbac_for", "roles", "to_yaml"]


def manifests(program: Program, namespace: str, watched: Iterable[str] | None = None) -> list[Json]:
    """Return the CRDs, RBAC and webhook configurations of a program that runs in `namespace`."""
    kinds = dict.fromkeys(informer.kind for informer in program.informers if informer.kind.crd)
    served = [obj for server in program.servers for obj in server.manifests(namespace)]
    return [*map(crd_for, kinds), *rbac_for(program, namespace, watched), *served]


def to_yaml(objects: Iterable[Json]) -> str:
    """Spell objects as YAML documents, with no aliases."""
    import msgspec
    import yaml

    return yaml.safe_dump_all(msgspec.to_builtins(list(objects)), sort_keys=False, width=100)
