"""The Lease that each replica renews to show that it is alive, and telling when one has run out."""

import contextlib
import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from netctl.api.model import Model
from netctl.base.errors import NetctlError
from netctl.client.errors import Conflict, NotFound
from netctl.client.http.transport import Transport

LABEL = "netctl.io/replica-of"
_MAX_LABEL_VALUE = 63


class _Metadata(Model):
    name: str
    resource_version: str
    annotations: dict[str, str] = {}


class _Spec(Model):
    lease_duration_seconds: int = 0


class PeerLease(Model):
    """What is read of another replica's Lease."""

    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _List(Model):
    items: list[PeerLease]


def digest(text: str) -> str:
    """Return a short name that stands for a text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def lease_name(group_lease: str, identity: str) -> str:
    """Return the name of a replica's own Lease."""
    return f"{group_lease[:200].rstrip('.-')}-{digest(identity)}"


def label_value(group_lease: str) -> str:
    """Return the value of `LABEL` on the Leases of one operator's replicas."""
    return group_lease if len(group_lease) <= _MAX_LABEL_VALUE else digest(group_lease)


async def list_leases(transport: Transport, collection: str, group_lease: str) -> list[PeerLease]:
    """Read the Leases of all replicas, as they are now."""
    params = {"labelSelector": f"{LABEL}={label_value(group_lease)}"}
    reply = await transport.request("GET", collection, params=params, retry=False)
    try:
        return msgspec.json.decode(reply, type=_List).items
    except ValueError:
        raise NetctlError(f"the reply for {collection} is not a list of Leases") from None


async def delete_lease(transport: Transport, collection: str, name: str, version: str = "") -> None:
    """Delete a replica's Lease. Given a version, leave it if it has been renewed since."""
    body = msgspec.json.encode({"preconditions": {"resourceVersion": version}} if version else {})
    with contextlib.suppress(Conflict, NotFound):
        await transport.request("DELETE", f"{collection}/{name}", body=body, retry=False)


class _Sighting(NamedTuple):
    #: Empty if the Lease does not exist.
    version: str
    expires_at: float


class Expiry:
    """Tells from successive lists which Leases have run out. It reads no timestamp in them.

    A Lease has run out if a list that was *sent* a full duration after one version was first *seen*
    still shows that version. Its holder's deadline from that renewal has then passed, and it takes
    no later reply as a renewal. A Lease that is missing is waited for in the same way, since its
    holder may have renewed it just before someone deleted it.
    """

    def __init__(self) -> None:
        self._seen: Mapping[str, _Sighting] = {}
        #: When the next Lease will run out, unless it is renewed.
        self.next_at = math.inf

    def observe(
        self,
        leases: Iterable[PeerLease],
        expected: Iterable[str],
        *,
        sent_at: float,
        now: float,
        default_duration: float,
    ) -> dict[str, str]:
        """Take in a list, and return the version of each Lease that has run out, by name."""
        found = dict.fromkeys(expected, _Sighting("", now + default_duration))
        for lease in leases:
            duration = lease.spec.lease_duration_seconds or default_duration
            found[lease.metadata.name] = _Sighting(lease.metadata.resource_version, now + duration)
        for name, new in found.items():
            if (old := self._seen.get(name)) and old.version == new.version:
                found[name] = old
        self._seen = found
        pending = (seen.expires_at for seen in found.values() if seen.expires_at > sent_at)
        self.next_at = min(pending, default=math.inf)
        return {name: seen.version for name, seen in found.items() if seen.expires_at <= sent_at}
