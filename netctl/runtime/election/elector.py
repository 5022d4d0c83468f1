"""Leader election on a Lease, compatible with client-go's."""

import random

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.errors import NetctlError
from netctl.base.metrics import Registry
from netctl.client.config import Config
from netctl.client.http.transport import Transport
from netctl.runtime.election.holder import (
    DEFAULT_SETTINGS,
    JITTER,
    ElectionSettings,
    LeadershipLost,
    LeaseHolder,
    new_identity,
)
from netctl.runtime.election.lease import Lease

__all__ = ["ElectionSettings", "LeaderElector", "LeadershipLost"]


class LeaderElector(LeaseHolder):
    """Runs a piece of work in at most one of the processes that name the same Lease.

    `identity` must be unique to this process, as the default is. Once `run` has ended, it may be
    called again.
    """

    def __init__(
        self,
        config: Config,
        name: str,
        namespace: str,
        settings: ElectionSettings = DEFAULT_SETTINGS,
        *,
        identity: str | None = None,
        metrics: Registry | None = None,
        clock: Clock = REAL_CLOCK,
    ) -> None:
        lease = Lease(name, namespace, identity or new_identity(), settings.lease_duration, clock)
        super().__init__(config, name, lease, settings, metrics, clock)
        self.acquired_at: float | None = None
        """The clock's time when the winning reply arrived."""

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
            await self._clock.sleep(self.settings.retry_period * random.uniform(1, 1 + JITTER))

    async def _release(self, transport: Transport) -> None:
        if await self._lease.release(transport):
            self._log.info("released the Lease")
