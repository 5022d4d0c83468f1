"""The objects that a program needs in its cluster, made from its declarations."""

import re
from collections.abc import Iterable

from netctl.api.codec import Json
from netctl.runtime.manifests.crds import crd_for, crds_for
from netctl.runtime.manifests.rbac import rbac_for, roles
from netctl.runtime.program import Program

__all__ = ["crd_for", "crds_for", "manifests", "rbac_for", "roles", "to_yaml"]


# Text to PyYAML, but a boolean or a number to Go: y, N, 1e3, 0o17.
_TYPED_IN_GO = re.compile(r"([yYnN]|[-+.]*\d[-+.\w]*)\Z")


def manifests(
    program: Program,
    namespace: str,
    watched: Iterable[str] | None = None,
    *,
    lease_name: str | None = None,
    lease_namespace: str | None = None,
) -> list[Json]:
    """Return the CRDs, RBAC and webhook configurations of a program that runs in `namespace`."""
    crds = crds_for(informer.kind for informer in program.informers)
    rbac = rbac_for(
        program, namespace, watched, lease_name=lease_name, lease_namespace=lease_namespace
    )
    served = [obj for server in program.servers for obj in server.manifests(namespace)]
    return [*crds, *rbac, *served]


def to_yaml(objects: Iterable[Json]) -> str:
    """Spell objects as YAML documents, with no aliases."""
    import msgspec
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> yaml.Node:
        style = "'" if _TYPED_IN_GO.match(value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    documents = msgspec.to_builtins(list(objects))
    return yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, width=100)
