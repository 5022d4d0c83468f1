"""One candidate's reads and writes of a Lease, in the format that client-go uses."""

import math
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from netctl.api.names import is_dns_label, is_dns_subdomain
from netctl.base.clock import Clock
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.text import quoted
from netctl.client.errors import AlreadyExists, Conflict, NotFound
from netctl.client.http.transport import Transport


def micro_time(seconds: float) -> str:
    """Spell a Unix time as a MicroTime, which the server accepts only with six decimals."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def may_take_over(holder: str, unchanged_for: float, duration: float) -> bool:
    """Say whether a candidate may try to take a Lease from `holder`.

    Only time measured by this process counts, so clock skew cannot cause a takeover. True is not
    leadership: the conditional write can still lose.
    """
    return not holder or unchanged_for >= duration


class Lease:
    """What this candidate knows of the Lease. Each write is a create or names the version read."""

    def __init__(
        self, name: str, namespace: str, identity: str, duration: float, clock: Clock
    ) -> None:
        if not is_dns_subdomain(name):
            raise ConfigError(f"the Lease's name must be a DNS subdomain, not {quoted(name)}")
        if not is_dns_label(namespace):
            raise ConfigError(f"the Lease's namespace must be a DNS label, not {quoted(namespace)}")
        self._name, self._identity, self._duration, self._clock = name, identity, duration, clock
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._collection}/{name}"
        self._object: dict[str, Any] | None = None
        self._spec: dict[str, Any] = {}  # Outlives the object, whose holder may still be leading.
        self._changed_at = clock.now()
        self._claimed = False

    @property
    def holder(self) -> str:
        """The holder when last seen, or "" for none."""
        return str(self._spec.get("holderIdentity") or "")

    def available(self) -> bool:
        """Say whether, by what was last seen, this candidate may try to claim it."""
        return self.holder == self._identity or may_take_over(
            self.holder,
            self._clock.now() - self._changed_at,
            self._spec.get("leaseDurationSeconds") or self._duration,
        )

    async def read(self, transport: Transport) -> None:
        """Look at the Lease."""
        try:
            self._observe(await transport.request("GET", self._path, retry=False))
        except NotFound:
            if self._object is not None:
                # The holder may have renewed it just before it was deleted.
                self._object, self._changed_at = None, self._clock.now()
        if self.holder != self._identity:
            self._claimed = False

    async def claim(self, transport: Transport) -> float | None:
        """Take or renew the Lease. Return when the write was sent, or None if it lost a race."""
        now = micro_time(time.time())
        spec: dict[str, Any] = self._spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        if self.holder != self._identity:
            spec["acquireTime"] = now
            spec["leaseTransitions"] = spec.get("leaseTransitions", 0) + 1 if self._spec else 0
        self._claimed = True
        sent_at = self._clock.now()
        return sent_at if await self._write(transport, spec) else None

    async def release(self, transport: Transport) -> bool:
        """Clear the holder if it is this candidate, and say whether it was."""
        # A claim whose reply was never seen may have landed, or may land between read and write.
        while self._claimed:
            await self.read(transport)
            if self._object is None or self.holder != self._identity:
                break
            vacant = {"holderIdentity": "", "leaseDurationSeconds": 1}
            if await self._write(transport, self._spec | vacant):
                self._claimed = False
                return True
        return False

    async def _write(self, transport: Transport, spec: dict[str, Any]) -> bool:
        method, path = ("PUT", self._path) if self._object else ("POST", self._collection)
        lease = self._object or {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self._name},
        }
        body = msgspec.json.encode(lease | {"spec": spec})
        try:
            self._observe(await transport.request(method, path, body=body, retry=False))
        except (AlreadyExists, Conflict):
            return False
        return True

    def _observe(self, reply: bytes) -> None:
        try:
            lease = msgspec.json.decode(reply, type=dict[str, Any])
            # Without a version, the next write would be unconditional.
            lease["metadata"]["resourceVersion"]
        except (ValueError, LookupError, TypeError):
            raise NetctlError(f"the reply for {self._path} is not a Lease") from None
        spec = lease.get("spec") or {}
        if spec != self._spec:
            self._spec, self._changed_at = spec, self._clock.now()
        self._object = lease
