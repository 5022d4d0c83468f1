"""Leader election on a Lease, compatible with client-go's.

It is not fencing: a request that a leader had already sent can land after its leadership ended.
"""

import asyncio
import math
import random
import socket
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.deadline import Deadline
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry
from netctl.base.text import describe, quoted
from netctl.client.config import Config
from netctl.client.http.transport import Transport, TransportSettings
from netctl.runtime.election.lease import Lease

log = get_logger(__name__)

_JITTER = 1.2


class LeadershipLost(NetctlError):
    """This process does not lead, or no longer does."""


@dataclass(frozen=True)
class ElectionSettings:
    """Durations are in seconds."""

    lease_duration: float = 15
    """How long rivals wait for a renewal. The Lease holds it rounded up to a whole second."""
    renew_deadline: float = 10
    """How long a leader carries on after sending its last successful renewal."""
    retry_period: float = 2
    release: bool = True
    """Whether to vacate the Lease once the work has ended, so that a rival need not wait."""

    def __post_init__(self) -> None:
        if not 2**31 > self.lease_duration > self.renew_deadline > _JITTER * self.retry_period > 0:
            raise ConfigError(
                f"leader election needs lease duration ({self.lease_duration:g}s) > renew deadline "
                f"({self.renew_deadline:g}s) > 1.2 x retry period ({self.retry_period:g}s) > 0"
            )


_DEFAULTS = ElectionSettings()


class LeaderElector:
    """Runs a piece of work in at most one of the processes that name the same Lease.

    `identity` must be unique to this process, as the default is.
    """

    def __init__(
        self,
        config: Config,
        name: str,
        namespace: str,
        settings: ElectionSettings = _DEFAULTS,
        *,
        identity: str | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}_{uuid.uuid4()}"
        self.settings = settings
        self.first_round = asyncio.Event()
        """Set once the first attempt has ended, whether it won, lost or failed."""
        self.acquired_at: float | None = None
        """The clock's time when the winning reply arrived."""
        self.last_error = ""
        """Why the last attempt failed, or "" if it did not."""
        self._config, self._clock = config, clock
        self._lease = Lease(name, namespace, self.identity, settings.lease_duration, clock)
        self._label = f"{namespace}/{name}"
        self._log = log.bind(lease=self._label, identity=self.identity)
        self._request_timeout = max(settings.renew_deadline / 2, 1)
        self._renewed_at = self._leads_until = -math.inf
        self._failing_since: float | None = None
        self._running = self._working = False
        self._metrics = metrics or Registry()
        self._metrics.gauge(
            "leader_election_master_status", "1 if this process leads, else 0.", ("name",)
        ).read_with(name, lambda: {(name,): int(self.leading)})
        self._slow_path = self._metrics.counter(
            "leader_election_slowpath_total", "Renewals that needed a read first.", ("name",)
        ).labels(name)

    @property
    def leading(self) -> bool:
        """Whether this process leads, by the clock: right even after a stop or a blocked loop."""
        return self._clock.now() < self._leads_until

    def check(self) -> None:
        """Raise LeadershipLost unless this process leads right now."""
        if self._clock.now() >= self._leads_until:
            raise self._lost()

    def failing_for(self) -> float:
        """Return for how long every attempt has failed, or 0. Losing to a rival is no failure."""
        return 0 if self._failing_since is None else self._clock.now() - self._failing_since

    def overdue(self) -> float:
        """Return for how long the work has outlived the Lease, or 0."""
        expiry = self._renewed_at + self.settings.lease_duration
        return max(0, self._clock.now() - expiry) if self._working else 0

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Wait to become the leader, then await `work()` in this task while renewing the Lease.

        If leadership is lost, the work is cancelled and LeadershipLost raised. Otherwise renewal
        goes on until the work has ended, clean-up after a cancellation included, and only then is
        the Lease released. Once this has ended, it may be called again.
        """
        if self._running:
            raise RuntimeError("this LeaderElector is already running")
        # Its own pool, so that no other request or throttle can hold up a renewal.
        transport = Transport(
            self._config,
            TransportSettings(request_timeout=self._request_timeout),
            user_agent="netctl/leader-election",
            metrics=self._metrics,
            clock=self._clock,
        )
        self._running = True
        release = self.settings.release
        try:
            await self._campaign(transport)
            try:
                await self._lead(transport, work)
            finally:
                # After a loss, the rest of the Lease's time lets requests in flight die down.
                release = release and self.leading
        finally:
            self._leads_until = -math.inf
            self.first_round.set()
            try:
                if release:
                    await self._release(transport)
            finally:
                self._running = False
                await transport.close()

    async def _campaign(self, transport: Transport) -> None:
        announced = ""
        while True:
            try:
                await self._lease.read(transport)
                if self._lease.available():
                    self._extend(await self._lease.claim(transport))
                self._succeeded()
            except NetctlError as error:
                self._failed(error)
            if self.leading:
                self.acquired_at = self._clock.now()
                self.first_round.set()
                self._log.info("became the leader")
                return
            self.first_round.set()
            if self._lease.holder not in (announced, "", self.identity):
                announced = self._lease.holder
                self._log.info("standing by", leader=announced)
            await self._clock.sleep(self.settings.retry_period * random.uniform(1, 1 + _JITTER))

    async def _lead(self, transport: Transport, work: Callable[[], Awaitable[None]]) -> None:
        async def renew_then_interrupt() -> None:
            try:
                await self._keep_renewing(transport)
            finally:
                if self._working:
                    self._leads_until = -math.inf
                    interrupt.reschedule(0)

        interrupt = asyncio.timeout(None)
        renewing = asyncio.create_task(renew_then_interrupt(), name="lease renewal")
        self._working = True
        try:
            async with interrupt:
                await work()
        except Exception as error:
            if self.leading or isinstance(error, LeadershipLost):
                raise
            interrupted = interrupt.expired() and isinstance(error, TimeoutError)
            raise self._lost() from (None if interrupted else error)
        finally:
            self._working = False
            renewing.cancel()
            await asyncio.wait([renewing])
            if not renewing.cancelled():
                renewing.result()
        self.check()

    async def _keep_renewing(self, transport: Transport) -> None:
        """Return when leadership has ended."""
        clock, tried_at = self._clock, self._renewed_at
        while self.leading:
            with suppress(TimeoutError):
                async with Deadline(clock, self._leads_until - clock.now()):
                    if (wait := tried_at + self.settings.retry_period - clock.now()) > 0:
                        await clock.sleep(wait)
                    tried_at = clock.now()
                    try:
                        await self._renew(transport)
                    except NetctlError as error:
                        self._failed(error)

    async def _renew(self, transport: Transport) -> None:
        sent_at = None
        if not self.leading:
            return
        with suppress(NetctlError):
            sent_at = await self._lease.claim(transport)
        if sent_at is None:
            self._slow_path.value += 1
            await self._lease.read(transport)
            if self._lease.holder != self.identity:
                self._leads_until = -math.inf
            elif self.leading:
                sent_at = await self._lease.claim(transport)
        self._succeeded()
        # Once `check` may have raised, a late success must not bring leadership back.
        if self.leading:
            self._extend(sent_at)

    def _extend(self, sent_at: float | None) -> None:
        # From the send, as a rival's timer can start before our reply arrives.
        if sent_at is not None:
            self._renewed_at = sent_at
            self._leads_until = sent_at + self.settings.renew_deadline

    async def _release(self, transport: Transport) -> None:
        try:
            async with Deadline(self._clock, self._request_timeout):
                if await self._lease.release(transport):
                    self._log.info("released the Lease")
        except (NetctlError, TimeoutError) as error:
            self._log.warning("cannot release the Lease, so it will expire", error=describe(error))

    def _succeeded(self) -> None:
        self._failing_since, self.last_error = None, ""

    def _failed(self, error: NetctlError) -> None:
        if self._failing_since is None:
            self._failing_since = self._clock.now()
        if str(error) != self.last_error:
            self.last_error = str(error)
            self._log.warning("cannot read or write the Lease", error=self.last_error)

    def _lost(self) -> LeadershipLost:
        holder = self._lease.holder
        if holder != self.identity:
            why = f"it is held by {quoted(holder)}" if holder else "it has no holder"
        else:
            why = f"it was not renewed within {self.settings.renew_deadline:g} s"
            why += f": {self.last_error}" if self.last_error else ""
        return LeadershipLost(f"not the leader for the Lease {self._label}: {why}")
