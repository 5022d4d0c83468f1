"""What a program says that it needs from the API server. `manifests` turns it into RBAC."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from netctl.api.kinds import KindLike, as_kind
from netctl.base.errors import ConfigError
from netctl.cache.informer import Informer, namespace_set

Verb: TypeAlias = Literal[
    "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
    "logs", "exec", "evict", "scale", "create_token", "wait_for", "delete_collection",
]  # fmt: skip

# The client's methods that are no RBAC verb: the subresource and the verbs that each needs.
_METHODS = {
    "logs": ("log", ("get",)),
    "exec": ("exec", ("get", "create")),
    "evict": ("eviction", ("create",)),
    "scale": ("scale", ("get", "patch")),
    "create_token": ("token", ("create",)),
    "wait_for": ("", ("list", "watch")),
    "delete_collection": ("", ("deletecollection",)),
}


class Grant(NamedTuple):
    """One verb on one resource."""

    group: str
    resource: str
    verb: str
    #: Empty for every object.
    name: str = ""
    #: Empty for wherever the manager watches.
    namespace: str = ""
    #: None if that is not known without a server.
    namespaced: bool | None = None


def grants(
    kind: KindLike[Any] | Informer[Any],
    verbs: Iterable[Verb],
    *,
    subresource: str = "",
    names: Iterable[str] = (),
    namespaces: Iterable[str] | None = None,
) -> set[Grant]:
    """Spell out a permission. An informer stands for its kind in its own namespaces."""
    if isinstance(kind, Informer):
        namespaces, kind = namespaces or kind.namespaces, kind.kind
    found, verbs = as_kind(kind), tuple(verbs)
    if not verbs:
        raise ConfigError(f'say what to allow on {found.name}: allow(kind, "get", "patch")')
    if unknown := [verb for verb in verbs if verb not in get_args(Verb)]:
        raise ConfigError(f"{unknown[0]!r} is no verb: use {', '.join(get_args(Verb))}")
    needs = [_METHODS.get(verb, (subresource, (verb,))) for verb in verbs]
    places = tuple(namespace_set(namespaces) or ()) if found.namespaced is not False else ()
    return {
        Grant(
            found.group,
            f"{found.plural}/{part}".removesuffix("/"),
            verb,
            name,
            namespace,
            found.namespaced,
        )
        for name in ([names] if isinstance(names, str) else tuple(names)) or [""]
        for namespace in places or [""]
        for part, needed in needs
        for verb in needed
    }
