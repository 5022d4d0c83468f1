"""The objects that a program needs in its cluster, made from its declarations."""

from collections.abc import Iterable

from netctl.api.codec import Json
from netctl.documents import to_yaml
from netctl.runtime.manifests.crds import crd_for, crds_for
from netctl.runtime.manifests.rbac import rbac_for, roles
from netctl.runtime.program import Program

__all__ = ["crd_for", "crds_for", "crds_of", "manifests", "rbac_for", "roles", "to_yaml"]

_CRD = "CustomResourceDefinition"


def manifests(
    program: Program,
    namespace: str,
    watched: Iterable[str] | None = None,
    *,
    lease_name: str | None = None,
    lease_namespace: str | None = None,
    sharded: bool = False,
    self_signed: bool = False,
) -> list[Json]:
    """Return the CRDs, RBAC and webhook configurations of a program that runs in `namespace`.

    `sharded` and `self_signed` say that it will be run with `--sharded` or `--webhook-self-signed`.
    """
    lease = {"lease_name": lease_name, "lease_namespace": lease_namespace}
    rbac = rbac_for(program, namespace, watched, **lease, sharded=sharded, self_signed=self_signed)
    served = [obj for obj in _served(program, namespace, self_signed) if obj["kind"] != _CRD]
    return [*crds_of(program, namespace, self_signed=self_signed), *rbac, *served]


def crds_of(program: Program, namespace: str, *, self_signed: bool = False) -> list[Json]:
    """Return the CRDs of a program's own kinds, with all their versions."""
    kinds = [informer.kind for informer in program.informers] + program.admitted
    single = crds_for(kind for kind in kinds if (kind.group, kind.name) not in program.converted)
    return single + [obj for obj in _served(program, namespace, self_signed) if obj["kind"] == _CRD]


def _served(program: Program, namespace: str, self_signed: bool) -> list[Json]:
    servers = program.servers
    return [obj for found in servers for obj in found.manifests(namespace, self_signed=self_signed)]
