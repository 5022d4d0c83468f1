"""One candidate's reads and writes of a Lease, in the format that client-go uses."""

import math
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from netctl.api.names import is_dns_label, is_dns_subdomain
from netctl.api.versions import at_least
from netctl.base.clock import Clock
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import quoted
from netctl.client.errors import AlreadyExists, Conflict, NotFound
from netctl.client.http.transport import Transport


def micro_time(seconds: float) -> str:
    """Spell a Unix time as a MicroTime, which the server accepts only with six decimals."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def may_take_over(holder: str, unchanged_for: float, duration: float) -> bool:
    """Say whether a candidate may try to take a Lease from `holder`.

    Only time measured by this process counts, so clock skew cannot cause a takeover. True is not
    leadership: the conditional write can still lose.
    """
    return not holder or unchanged_for >= duration


class Lease:
    """What this candidate knows of the Lease. Each write is a create or names the version read.

    `identity` and `duration` are what a claim writes, along with `labels` and `annotations`, in
    which None removes an entry. All else in the Lease is kept.
    """

    def __init__(
        self, name: str, namespace: str, identity: str, duration: float, clock: Clock
    ) -> None:
        if not is_dns_subdomain(name):
            raise ConfigError(f"the Lease's name must be a DNS subdomain, not {quoted(name)}")
        if not is_dns_label(namespace):
            raise ConfigError(f"the Lease's namespace must be a DNS label, not {quoted(namespace)}")
        self.name, self.namespace = name, namespace
        self.identity, self.duration = identity, duration
        self.labels: dict[str, str | None] = {}
        self.annotations: dict[str, str | None] = {}
        self.collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        #: The Lease when last seen, or None if it did not exist.
        self.stored: dict[str, Any] | None = None
        #: Its spec. This outlives a deleted Lease, whose holder may still be leading.
        self.spec: dict[str, Any] = {}
        self._clock, self._path = clock, f"{self.collection}/{name}"
        self._changed_at, self._barred_until = clock.now(), -math.inf
        self._claimed = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def holder(self) -> str:
        """The holder when last seen, or "" for none."""
        return str(self.spec.get("holderIdentity") or "")

    @property
    def version(self) -> str:
        """The resourceVersion when last seen, or "" if the Lease did not exist."""
        return str(self.stored["metadata"]["resourceVersion"]) if self.stored else ""

    @property
    def stored_duration(self) -> float:
        """How long its holder has asked rivals to wait."""
        return float(self.spec.get("leaseDurationSeconds") or self.duration)

    def available(self) -> bool:
        """Say whether, by what was last seen, this candidate may try to claim it."""
        now = self._clock.now()
        return now >= self._barred_until and (
            self.holder == self.identity
            or may_take_over(self.holder, now - self._changed_at, self.stored_duration)
        )

    async def read(self, transport: Transport) -> None:
        """Look at the Lease. Only the API server's own word counts as its absence."""
        try:
            self._observe(await transport.request("GET", self._path, retry=False))
        except NotFound as error:
            if not error.is_about("leases", self.name):
                raise
            if self.stored is not None:
                # The holder may have renewed it just before it was deleted.
                self.stored, self._changed_at = None, self._clock.now()
        if self.holder != self.identity:
            self._claimed = False

    async def claim(self, transport: Transport) -> float | None:
        """Take or renew the Lease. Return when the write was sent, or None if it lost a race."""
        now = micro_time(time.time())
        spec: dict[str, Any] = self.spec | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self.duration),
            "renewTime": now,
        }
        if self.holder != self.identity:
            spec["acquireTime"] = now
            spec["leaseTransitions"] = spec.get("leaseTransitions", 0) + 1 if self.spec else 0
        self._claimed = True
        sent_at = self._clock.now()
        return sent_at if await self._write(transport, spec) else None

    async def release(self, transport: Transport) -> bool:
        """Clear the holder if it is this candidate, and say whether it was."""
        # A claim whose reply was never seen may have landed, or may land between read and write.
        while self._claimed:
            await self.read(transport)
            if self.stored is None or self.holder != self.identity:
                break
            if await self.vacate(transport):
                return True
        return False

    async def vacate(self, transport: Transport) -> bool:
        """Clear the holder, unless the Lease has changed since it was seen. Say whether it did."""
        vacant = {"holderIdentity": "", "leaseDurationSeconds": 1}
        if done := await self._write(transport, self.spec | vacant):
            self._claimed = False
        return done

    async def _write(self, transport: Transport, spec: dict[str, Any]) -> bool:
        method, path = ("PUT", self._path) if self.stored else ("POST", self.collection)
        lease = self.stored or {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        metadata = dict(lease.get("metadata") or {"name": self.name})
        for field, own in (("labels", self.labels), ("annotations", self.annotations)):
            if own:
                merged = (metadata.get(field) or {}) | own
                metadata[field] = {key: value for key, value in merged.items() if value is not None}
        body = msgspec.json.encode(lease | {"metadata": metadata, "spec": spec})
        try:
            self._observe(await transport.request(method, path, body=body, retry=False))
        except (AlreadyExists, Conflict):
            return False
        return True

    def _observe(self, reply: bytes) -> None:
        try:
            lease = msgspec.json.decode(reply, type=dict[str, Any])
            # Without a version, the next write would be unconditional.
            version = str(lease["metadata"]["resourceVersion"])
        except (ValueError, LookupError, TypeError):
            raise NetctlError(f"the reply for {self._path} is not a Lease") from None
        if version != self.version and at_least(self.version, version):
            # etcd was restored. Whatever the old Lease says, the last holder may still be at work.
            self._barred_until = self._clock.now() + max(self.stored_duration, self.duration)
        spec = lease.get("spec") or {}
        if spec != self.spec:
            self.spec, self._changed_at = spec, self._clock.now()
        self.stored = lease
