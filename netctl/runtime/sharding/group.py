"""The election's Lease, while sharded replicas hold it as a group and keep their table on it.

To an elected replica, of any version, the group looks like one leader. Any replica in the group
renews the Lease, and each stops work before an elected one could take it over. Its duration is
twice that of the replicas' own Leases, so that it needs few renewals and no one's death pauses it.
"""

import math
import uuid
from collections.abc import Callable

from netctl.base.clock import Clock
from netctl.client.http.transport import Transport
from netctl.runtime.election.holder import ElectionSettings
from netctl.runtime.election.lease import Lease
from netctl.runtime.sharding.table import ANNOTATION, Table

_WATCH_SECONDS = 30


class GroupLease:
    """One replica's reads and writes of the table. Make one call at a time, `watch` aside."""

    def __init__(self, name: str, namespace: str, settings: ElectionSettings, clock: Clock) -> None:
        self._new_group = f"sharded_{uuid.uuid4()}"
        self.lease = Lease(name, namespace, self._new_group, 2 * settings.lease_duration, clock)
        #: The table when last seen, or None if the Lease had none.
        self.table: Table | None = None
        self._settings, self._now = settings, clock.now
        self._asked_at = -math.inf
        #: The Lease's last renewal, by whichever replica, was no earlier than this.
        self._renewed_after = -math.inf

    @property
    def deadline(self) -> float:
        """When work must stop, unless a renewal is seen. It leaves the margin that a leader has."""
        return self._renewed_after + self._settings.lease_duration + self._settings.renew_deadline

    @property
    def renewal_due(self) -> bool:
        """Whether this replica should renew the Lease now, as no other has."""
        age = self._now() - self._renewed_after
        return age >= self._settings.lease_duration - self._settings.retry_period

    @property
    def longest_duration(self) -> float:
        """The longest duration of any replica's own Lease."""
        return self.lease.stored_duration / 2

    def joinable(self, layout: str) -> Table | None:
        """Return the table to join: the present one, or a new one if the Lease is free to take."""
        if self.table and self.table.layout == layout:
            return self.table
        return Table(self._new_group, layout) if self.lease.available() else None

    async def read(self, transport: Transport) -> None:
        """Look at the Lease."""
        version, spec, asked_at = self.lease.version, self.lease.spec, self._now()
        await self.lease.read(transport)
        if self.lease.spec != spec:
            # The request before this one did not show the change, so it was made after that.
            self._renewed_after = self._asked_at
        self._asked_at = asked_at
        if self.lease.version != version:
            self.table = Table.from_lease(self.lease.stored or {})

    async def write(self, transport: Transport, table: Table) -> bool:
        """Store a table and renew the Lease, unless it has changed since it was read.

        A table with no replicas frees the Lease for anyone.
        """
        lease = self.lease
        lease.annotations[ANNOTATION] = table.encode() if table.slots else None
        if not table.slots:
            return await lease.vacate(transport)
        # Replicas may have different timings. Each one's deadline counts on its own duration.
        others = lease.stored_duration if lease.holder == table.group else 0
        lease.duration = max(2 * self._settings.lease_duration, others)
        lease.identity = table.group
        try:
            sent_at = await lease.claim(transport)
        finally:
            lease.identity = self._new_group
        if sent_at is not None:
            self.table, self._renewed_after, self._asked_at = table, sent_at, sent_at
        return sent_at is not None

    async def watch(self, transport: Transport, on_change: Callable[[], None]) -> None:
        """Call `on_change` once the watch is open, and on each change until the server ends it."""
        params = {
            "watch": "true",
            "fieldSelector": f"metadata.name={self.lease.name}",
            "resourceVersion": self.lease.version or "0",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        async with transport.stream(self.lease.collection, params=params) as batches:
            on_change()
            async for _ in batches:
                on_change()
