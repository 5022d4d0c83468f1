"""Doing work only while a Lease is held: what leader election and sharding have in common.

It is not fencing: a request that was already sent can land after the Lease has been lost.
"""

import asyncio
import math
import socket
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from netctl.base.clock import Clock
from netctl.base.deadline import Deadline
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.metrics import Registry
from netctl.base.text import describe, quoted
from netctl.client.config import Config
from netctl.client.http.transport import Transport, TransportSettings
from netctl.runtime.election.lease import Lease

log = get_logger(__name__)

JITTER = 1.2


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
        if not 2**31 > self.lease_duration > self.renew_deadline > JITTER * self.retry_period > 0:
            raise ConfigError(
                f"leader election needs lease duration ({self.lease_duration:g}s) > renew deadline "
                f"({self.renew_deadline:g}s) > 1.2 x retry period ({self.retry_period:g}s) > 0"
            )


DEFAULT_SETTINGS = ElectionSettings()


def new_identity() -> str:
    """Return a name for this process that no other has had."""
    return f"{socket.gethostname()}_{uuid.uuid4()}"


class LeaseHolder(ABC):
    """Takes a Lease, renews it while a piece of work runs, and cancels the work if it is lost.

    `name` labels the metrics. A subclass says when the Lease may be taken, and how it is given up.
    """

    def __init__(
        self,
        config: Config,
        name: str,
        lease: Lease,
        settings: ElectionSettings,
        metrics: Registry | None,
        clock: Clock,
    ) -> None:
        self.identity, self.settings = lease.identity, settings
        self.first_round = asyncio.Event()
        """Set once the first attempt has ended, whether it won, lost or failed."""
        self._config, self._lease, self._clock = config, lease, clock
        self._log = log.bind(lease=f"{lease.namespace}/{name}", identity=self.identity)
        self._request_timeout = max(settings.renew_deadline / 2, 1)
        self._renewed_at = self._holds_until = -math.inf
        #: For each activity that is failing: since when, and its last error.
        self._failures: dict[str, tuple[float, str]] = {}
        self._running = self._working = self._kept = False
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
        return self._holding

    @property
    def last_error(self) -> str:
        """Why the last attempt failed, or "" if it did not."""
        return "; ".join(error for _, error in tuple(self._failures.values()))

    def check(self) -> None:
        """Raise LeadershipLost unless this process holds its Lease right now."""
        if self._clock.now() >= self._holds_until:
            raise self._lost()

    def failing_for(self) -> float:
        """Return for how long every attempt has failed, or 0. Losing to a rival is no failure."""
        now = self._clock.now()
        return max((now - since for since, _ in tuple(self._failures.values())), default=0)

    def overdue(self) -> float:
        """Return for how long the work has outlived the Lease, or 0."""
        expiry = self._renewed_at + self.settings.lease_duration
        return max(0, self._clock.now() - expiry) if self._working else 0

    def keep(self) -> None:
        """Leave the Lease to expire at the end of this run, since some work cannot be stopped."""
        self._kept = True

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Wait for the Lease, then await `work()` in this task while renewing it.

        If the Lease is lost, the work is cancelled and LeadershipLost raised. Otherwise renewal
        goes on until the work has ended, clean-up after a cancellation included, and only then is
        the Lease released.
        """
        if self._running:
            raise RuntimeError(f"this {type(self).__name__} is already running")
        transport = self._connect()
        self._running, self._kept = True, False
        release = self.settings.release
        try:
            await self._campaign(transport)
            try:
                await self._hold(transport, work)
            finally:
                # After a loss, the rest of the Lease's time lets requests in flight die down.
                release = release and self._holding
        finally:
            self._holds_until = -math.inf
            self.first_round.set()
            try:
                if release and not self._kept:
                    await self._try_to_release(transport)
            finally:
                self._running = False
                await transport.close()

    @abstractmethod
    async def _campaign(self, transport: Transport) -> None:
        """Return once the Lease is held."""

    @abstractmethod
    async def _release(self, transport: Transport) -> None:
        """Give up whatever is held, which may be nothing."""

    @property
    def _holding(self) -> bool:
        return self._clock.now() < self._holds_until

    def _connect(self) -> Transport:
        # Its own pool, so that no other request or throttle can hold up a renewal.
        return Transport(
            self._config,
            TransportSettings(request_timeout=self._request_timeout),
            user_agent="netctl/leader-election",
            metrics=self._metrics,
            clock=self._clock,
        )

    async def _hold(self, transport: Transport, work: Callable[[], Awaitable[None]]) -> None:
        async def renew_then_interrupt() -> None:
            try:
                await self._maintain(transport)
            finally:
                if self._working:
                    self._holds_until = -math.inf
                    interrupt.reschedule(0)

        interrupt = asyncio.timeout(None)
        renewing = asyncio.create_task(renew_then_interrupt(), name="lease renewal")
        self._working = True
        try:
            async with interrupt:
                await work()
        except Exception as error:
            if self._holding or isinstance(error, LeadershipLost):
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

    async def _maintain(self, transport: Transport) -> None:
        """Keep renewing the Lease, and return when it has been lost."""
        clock, tried_at = self._clock, self._renewed_at
        while self._holding:
            with suppress(TimeoutError):
                async with Deadline(clock, self._holds_until - clock.now()):
                    if (wait := tried_at + self.settings.retry_period - clock.now()) > 0:
                        await clock.sleep(wait)
                    tried_at = clock.now()
                    try:
                        await self._renew(transport)
                    except NetctlError as error:
                        self._failed(error)

    async def _renew(self, transport: Transport) -> None:
        sent_at = None
        if not self._holding:
            return
        with suppress(NetctlError):
            sent_at = await self._lease.claim(transport)
        if sent_at is None:
            self._slow_path.inc()
            await self._lease.read(transport)
            if self._lease.holder != self.identity:
                self._holds_until = -math.inf
            elif self._holding:
                sent_at = await self._lease.claim(transport)
        self._succeeded()
        # Once `check` may have raised, a late success must not bring the Lease back.
        if self._holding:
            self._extend(sent_at)

    def _extend(self, sent_at: float | None) -> None:
        # From the send, as a rival's timer can start before our reply arrives.
        if sent_at is not None:
            self._renewed_at = sent_at
            self._holds_until = self._deadline()

    def _deadline(self) -> float:
        """Return the time at which work must stop, unless there is another renewal."""
        return self._renewed_at + self.settings.renew_deadline

    async def _try_to_release(self, transport: Transport) -> None:
        try:
            async with Deadline(self._clock, self._request_timeout):
                await self._release(transport)
        except (NetctlError, TimeoutError) as error:
            self._log.warning("cannot release the Lease, so it will expire", error=describe(error))

    def _succeeded(self, activity: str = "read or write the Lease") -> None:
        self._failures.pop(activity, None)

    def _failed(self, error: NetctlError, activity: str = "read or write the Lease") -> None:
        since, last_error = self._failures.get(activity, (self._clock.now(), ""))
        self._failures[activity] = since, str(error)
        if str(error) != last_error:
            self._log.warning(f"cannot {activity}", error=str(error))

    def _lost(self) -> LeadershipLost:
        return LeadershipLost(f"not the leader for the Lease {self._lease}: {self._why_lost()}")

    def _why_lost(self) -> str:
        holder = self._lease.holder
        if holder != self.identity:
            return f"it is held by {quoted(holder)}" if holder else "it has no holder"
        why = f"it was not renewed within {self.settings.renew_deadline:g} s"
        return f"{why}: {self.last_error}" if self.last_error else why
