"""Rules for the InfrastructureConfig. `field` is always the place of the new one."""

from netctl import DecodeError, quoted
from netctl.admission import MAX_ITEMS, Field, Findings
from netctl.webhooks.addresses import earlier_overlaps
from netctl.webhooks.shoot.configs import InfrastructureConfig, Vpc, Zone, decode_config
from netctl.webhooks.shoot.networking import Networking, Range

# fmt: off
DUAL_STACK_REGIONS = frozenset({
    "ap-northeast-1", "ap-northeast-2", "ap-southeast-1", "ap-southeast-3", "ap-southeast-5",
    "ap-southeast-6", "ap-southeast-7", "cn-beijing", "cn-chengdu", "cn-guangzhou", "cn-hangzhou",
    "cn-heyuan", "cn-hongkong", "cn-qingdao", "cn-shanghai", "cn-shenzhen", "cn-wulanchabu",
    "cn-zhangjiakou", "eu-central-1", "eu-west-1", "na-south-1", "us-east-1", "us-west-1",
})
# fmt: on
_LAST_IPV6_BLOCK = 255


def read(field: Field, value: object, *, old: bool) -> InfrastructureConfig | None:
    """Decode the new config strictly, or the old one leniently. None if that was reported."""
    whose = " in the old Shoot" if old else ""
    if value is None:
        field.required(f"is required{whose}")
        return None
    if len(Field(value, Findings())["networks"]["zones"].items() or ()) > MAX_ITEMS:
        field.too_many(f"has more than {MAX_ITEMS} zones{whose}")
        return None
    try:
        return decode_config(value, InfrastructureConfig, strict=not old)
    except DecodeError as error:
        field.forbidden(f"cannot be decoded{whose}: {error}")
        return None


def check(
    config: InfrastructureConfig, field: Field, networking: Networking, region: Field
) -> None:
    """Check what holds for every Shoot, new or changed."""
    vpc, zones = config.networks.vpc, config.networks.zones
    vpc_field, zones_field = field["networks"]["vpc"], field["networks"]["zones"]
    if not zones:
        zones_field.required("needs at least one zone")
    placed = list(zip(zones, zones_field, strict=False))
    ranges = [
        Range.at(place[key])
        for zone, place in placed
        for key, text in (("worker", zone.worker), ("workers", zone.workers))
        if text
    ]
    _check_zone_ranges(ranges, networking)
    for zone, place in placed:
        if zone.nat_gateway and not zone.nat_gateway.eip_allocation_id:
            place["natGateway"].invalid("needs an eipAllocationID")
    _check_vpc(vpc, vpc_field, ranges, networking)
    if config.dual_stack.enabled:
        _check_region(region)
        _check_ipv6_blocks(placed, existing_vpc=vpc.id is not None)


def check_change(config: InfrastructureConfig, before: InfrastructureConfig, field: Field) -> None:
    """Check that nothing has changed that the cloud resources were built from."""
    vpc, old_vpc = config.networks.vpc, before.networks.vpc
    vpc_field, zones_field = field["networks"]["vpc"], field["networks"]["zones"]
    fixed = {
        "id": vpc.id == old_vpc.id,
        "cidr": vpc.cidr == old_vpc.cidr,
        "gardenerManagedNATGateway": vpc.managed_nat_gateway == old_vpc.managed_nat_gateway,
    }
    if changed := [key for key, same in fixed.items() if not same]:
        vpc_field.invalid(f"{' and '.join(changed)} cannot change")
    if vpc.use_custom_route_table != old_vpc.use_custom_route_table:
        vpc_field["useCustomRouteTable"].forbidden("cannot change")
    if before.dual_stack.enabled and not config.dual_stack.enabled:
        field["dualStack"].forbidden("cannot be turned off once enabled")
    zones, old_zones = config.networks.zones, before.networks.zones
    if len(zones) < len(old_zones):
        zones_field.forbidden(f"zones cannot be removed: there were {len(old_zones)}")
        return
    for zone, old, place in zip(zones, old_zones, zones_field, strict=False):
        if not _is_same_zone(zone, old):
            place.invalid("name and range cannot change; new zones go at the end")
        if old.ipv6_cidr_block is not None and zone.ipv6_cidr_block is None:
            place["ipv6CidrBlock"].invalid("cannot be removed once set")


def _check_zone_ranges(ranges: list[Range], networking: Networking) -> None:
    for found in ranges:
        found.must_be_canonical()
        found.must_be_inside(networking.nodes)
        found.must_not_overlap(networking.pods)
        found.must_not_overlap(networking.services)
    parsed = [found for found in ranges if found.cidr]
    for later, earlier in earlier_overlaps([found.cidr for found in ranges if found.cidr]).items():
        parsed[later].must_not_overlap(parsed[earlier])


def _check_vpc(vpc: Vpc, field: Field, zone_ranges: list[Range], networking: Networking) -> None:
    if (vpc.id is None) == (vpc.cidr is None):
        field.invalid("needs exactly one of id and cidr")
    elif vpc.id is None:
        whole = Range.at(field["cidr"])
        whole.must_be_canonical()
        for found in (networking.nodes, *zone_ranges):
            found.must_be_inside(whole)
        networking.pods.must_not_overlap(whole)
        networking.services.must_not_overlap(whole)
    if vpc.id is not None and vpc.use_custom_route_table and not vpc.managed_nat_gateway:
        field["gardenerManagedNATGateway"].required(
            "must be true to use a custom route table in an existing VPC"
        )


def _check_region(region: Field) -> None:
    name = region.string() or ""
    if name not in DUAL_STACK_REGIONS and not region.broken:
        region.invalid(
            f"{quoted(name)} has no dual-stack networking; these have: "
            + ", ".join(sorted(DUAL_STACK_REGIONS))
        )


def _check_ipv6_blocks(zones: list[tuple[Zone, Field]], *, existing_vpc: bool) -> None:
    users: dict[int, int] = {}
    for index, (zone, place) in enumerate(zones):
        block, field, note = zone.ipv6_cidr_block, place["ipv6CidrBlock"], ""
        if block is None and existing_vpc:
            field.required("is required for dual-stack in an existing VPC")
            continue
        if block is None:
            block, note = index, f" (left out, it is the zone's position, {index})"
        if not 0 <= block <= _LAST_IPV6_BLOCK:
            field.invalid(f"must be between 0 and {_LAST_IPV6_BLOCK}{note}")
        elif (first := users.setdefault(block, index)) != index:
            field.invalid(f"block {block} is taken by zones[{first}]{note}")


def _is_same_zone(zone: Zone, old: Zone) -> bool:
    allowed = [(old.worker, old.workers)]
    if not old.workers:
        allowed.append(("", old.worker))  # The range may move from `worker` to `workers`.
    return zone.name == old.name and (zone.worker, zone.workers) in allowed
