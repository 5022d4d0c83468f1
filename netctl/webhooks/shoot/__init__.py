"""The validator of Gardener Shoots on Alibaba Cloud."""

import netctl
from netctl import Json
from netctl.admission import Field, Findings, Lookup, Review, Webhooks
from netctl.webhooks.shoot import credentials, gates, infrastructure, networking, workers
from netctl.webhooks.shoot.credentials import SECRET, CredentialsBinding, SecretBinding
from netctl.webhooks.shoot.networking import Networking

SHOOT = netctl.kind("core.gardener.cloud/v1beta1", "Shoot")
KINDS = [SHOOT]


def setup(webhooks: Webhooks) -> None:
    """Validate Shoots at the path that Gardener's own Alicloud webhook has."""
    gates.gate_table()  # Read it now, rather than during the first review that needs it.

    @webhooks.validate(
        SHOOT, path="/webhooks/validate", reads=[SecretBinding, CredentialsBinding], gets=[SECRET]
    )
    async def validate(shoot: Json, review: Review[Json]) -> None:
        await check(shoot, review.old, review, review.findings)


async def check(shoot: Json, old: Json | None, lookup: Lookup, findings: Findings) -> None:
    """Report all that is wrong with a new Shoot, or with a change from `old`.

    A Shoot of another provider, or one without workers, is not checked.
    """
    root = Field(shoot, findings)
    spec = root["spec"]
    provider = spec["provider"]
    pools, place = provider["workers"], provider["infrastructureConfig"]
    if provider["type"].string() != "alicloud" or (not pools.items() and pools.empty):
        return

    ranges = Networking.of(spec)
    config = infrastructure.read(place, place.value, old=False)
    if config:
        infrastructure.check(config, place, ranges, spec["region"])
    gates.check(provider["controlPlaneConfig"], spec)
    workers.check(pools, {zone.name for zone in config.networks.zones} if config else None)
    if old is None:
        networking.check_new(ranges)
        await credentials.check(root, lookup)
        return

    # The old object has findings of its own, which are dropped. A value of the wrong type in it
    # then reads as absent, so that an update can correct it.
    old_spec = Field(old)["spec"]
    before = infrastructure.read(
        place, old_spec["provider"]["infrastructureConfig"].value, old=True
    )
    if config and before:
        infrastructure.check_change(config, before, place)
    workers.check_change(pools, old_spec["provider"]["workers"])
    networking.check_change(ranges, Networking.of(old_spec))
