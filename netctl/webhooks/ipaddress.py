"""The validator of Cluster API's IPAddress: a well-formed address, from its claim's pool."""

import netctl
from netctl import Json, quoted
from netctl.admission import Field, Findings, Lookup, Review, Webhooks, comparable
from netctl.webhooks.addresses import parse_address
from netctl.webhooks.references import find, reported_at

KINDS = [
    netctl.kind(f"ipam.cluster.x-k8s.io/{version}", "IPAddress")
    for version in ("v1alpha1", "v1beta1", "v1beta2")
]


class PoolRef(netctl.Model):
    """Names a pool. An absent group is not the core group, which is `""`."""

    api_group: str | None = None
    kind: str = ""
    name: str = ""

    def __str__(self) -> str:
        group = "no apiGroup" if self.api_group is None else f"apiGroup {quoted(self.api_group)}"
        return f"{quoted(self.kind)} {quoted(self.name)} with {group}"


class ClaimSpec(netctl.Model):
    """What a claim asks for."""

    pool_ref: PoolRef = netctl.field(default_factory=PoolRef)


class IPAddressClaim(netctl.Resource, api_version="ipam.cluster.x-k8s.io/*"):
    """A request for an address."""

    spec: ClaimSpec = netctl.field(default_factory=ClaimSpec)


def setup(webhooks: Webhooks) -> None:
    """Validate each version at a path of its own, so that no request is checked twice."""

    async def validate(address: Json, review: Review[Json]) -> None:
        await check(address, review.old, review, review.findings)

    for kind in KINDS:
        webhooks.validate(kind, reads=[IPAddressClaim], match_policy="Exact")(validate)


async def check(address: Json, old: Json | None, lookup: Lookup, findings: Findings) -> None:
    """Report all that is wrong with a new address, or with a change from `old`."""
    root = Field(address, findings)
    spec = root["spec"]
    if old is not None:
        _check_unchanged(spec, Field(old)["spec"])
        return
    _check_addresses(spec)
    pool = _read_pool(spec["poolRef"])
    name = spec["claimRef"]["name"].string() or ""
    namespace = root["metadata"]["namespace"].string() or ""
    with reported_at(spec["claimRef"]):
        claim = await find(lookup.cached, IPAddressClaim, name, namespace)
        if claim and pool and (pool.api_group is None or pool != claim.spec.pool_ref):
            spec["poolRef"].invalid(
                f"must have an apiGroup and be the pool of IPAddressClaim {quoted(name)}, "
                f"which is {claim.spec.pool_ref}"
            )


def _check_addresses(spec: Field) -> None:
    field, prefix, gateway = spec["address"], spec["prefix"], spec["gateway"]
    text = field.string() or ""
    address = parse_address(text)
    if address is None and not field.broken:
        field.invalid(f"{quoted(text)} is not an IP address")
    length = prefix.integer() or 0
    if length < 0:
        prefix.invalid("must not be negative")
    elif address is not None and length > address.max_prefixlen:
        prefix.invalid(f"must be at most {address.max_prefixlen} for IPv{address.version}")
    if (via := gateway.string()) and parse_address(via) is None:
        gateway.invalid(f"{quoted(via)} is not an IP address")


def _read_pool(field: Field) -> PoolRef | None:
    """Return the reference, or None if a part of it has the wrong type."""
    parts = group, kind, name = field["apiGroup"], field["kind"], field["name"]
    pool = PoolRef(api_group=group.string(), kind=kind.string() or "", name=name.string() or "")
    if group.absent:
        group.invalid("must be given")
    return None if any(part.broken for part in parts) else pool


def _check_unchanged(spec: Field, old: Field) -> None:
    # An unchanged spec passes even with values of the wrong type, which reading it would report.
    if comparable(spec.value) == comparable(old.value):
        return
    now, before = _fixed(spec), _fixed(old)
    if changed := [name for name in now if now[name] != before[name]]:
        spec.forbidden(f"cannot change, and this would change {', '.join(changed)}")


def _fixed(spec: Field) -> dict[str, object]:
    claim, pool = spec["claimRef"], spec["poolRef"]
    return {
        "address": spec["address"].string() or "",
        "prefix": spec["prefix"].integer() or 0,
        "gateway": spec["gateway"].string() or "",
        "claimRef.name": claim["name"].string() or "",
        "poolRef.apiGroup": pool["apiGroup"].string(),
        "poolRef.kind": pool["kind"].string() or "",
        "poolRef.name": pool["name"].string() or "",
    }
