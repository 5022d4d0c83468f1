"""The read cache that keeps the number of cloud calls independent of the number of readers."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.logs import get_logger
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.flights import PATIENCE, Flight, Flights, Stamp
from netctl.cloud.names import is_name
from netctl.cloud.networks import NetworkReader, Placement, Subnet, Vpc

MAX_AGE = 60.0
_REFRESH_PATIENCE = 10.0
_LATE_ANSWER_LIFE = 12.0
_NEVER = Stamp(-1, -math.inf)

log = get_logger(__name__)
T = TypeVar("T", Subnet, Vpc)


@dataclass(slots=True)
class _Fact(Generic[T]):
    value: T | None
    stamp: Stamp
    # Until then it also proves what is absent, to callers who could not wait for it.
    conclusive_until: float = -math.inf


class _Shelf(Generic[T]):
    """What is known about one kind of resource. The call that began last wins."""

    def __init__(
        self,
        kind: str,
        get: Callable[[str], Awaitable[T | None]],
        list_all: Callable[[], Awaitable[Sequence[T]]],
        clock: Clock,
    ) -> None:
        self.kind = kind
        self.facts: dict[str, _Fact[T]] = {}
        self.listed = _NEVER
        self._get: Callable[[str], Awaitable[T | None]] = get
        self._list_all: Callable[[], Awaitable[Sequence[T]]] = list_all
        self._clock = clock
        self._refused = False

    async def read_all(self, flight: Flight) -> None:
        items: Sequence[T] = ()
        try:
            items = await self._list_all()
            self._refused = False
        except CloudError as error:
            if error.kind not in (Failure.FORBIDDEN, Failure.NOT_FOUND):
                raise
            if not self._refused:
                log.info("cannot list; reading one by one", kind=self.kind, error=str(error))
            self._refused = True
        if flight.began > self.listed:
            newer = {name: fact for name, fact in self.facts.items() if fact.stamp > flight.began}
            self.facts = {item.name: _Fact(item, flight.began) for item in items} | newer
            self.listed = flight.began

    async def read_one(self, name: str, flight: Flight) -> None:
        fact: _Fact[T] = _Fact(await self._get(name), flight.began)
        if flight.late:
            fact.conclusive_until = self._clock.now() + _LATE_ANSWER_LIFE
        known = self.facts.get(name)
        if known is None or fact.stamp > known.stamp:
            self.facts[name] = fact
        else:
            known.conclusive_until = max(known.conclusive_until, fact.conclusive_until)


class NetworkCache:
    """Answers from one listing of subnets and VPCs, and reads live whatever that lacks.

    No answer is older than 60 s or than the last `refresh`. A read that needs the cloud raises
    `CloudError` after 4 s, and at once for 2 s after the cloud has failed: callers are to retry.
    """

    def __init__(self, reader: NetworkReader, clock: Clock = REAL_CLOCK) -> None:
        self._reader, self._clock = reader, clock
        self._flights = Flights(clock)
        self._subnets = _Shelf("subnets", reader.get_subnet, reader.list_subnets, clock)
        self._vpcs = _Shelf("VPCs", reader.get_vpc, reader.list_vpcs, clock)
        self._placement: Placement | None = None
        self._floor = _NEVER

    async def placement(self) -> Placement:
        """Say where the cluster lives. Only the first answer needs the cloud."""
        return self._placement or await self._place(self._clock.now() + PATIENCE)

    async def subnet(self, name: str, ranges: Collection[str] = ()) -> Subnet | None:
        """Find a subnet by bare name. Its absence, or that of any of `ranges`, is read live."""
        return await self._find(self._subnets, name, lambda s: all(r in s.ranges for r in ranges))

    async def vpc(self, name: str) -> Vpc | None:
        """Find a VPC by bare name. Its absence is read live."""
        return await self._find(self._vpcs, name, lambda _: True)

    async def refresh(self) -> None:
        """Renew the listings. If that fails, reads go to the cloud and report it themselves."""
        floor = self._flights.stamp()
        deadline = floor.time + _REFRESH_PATIENCE
        try:
            placement = await self.placement()
        except CloudError as error:
            log.warning("cannot tell where the cluster lives", error=str(error))
        else:
            flights = [self._flights.start(self._subnets, self._subnets.read_all)]
            if not placement.shared_vpc:
                flights.append(self._flights.start(self._vpcs, self._vpcs.read_all))
            floor = min(floor, *(flight.began for flight in flights))
            await self._flights.wait(flights, deadline)
            for flight in flights:
                if flight.error or not flight.task.done():
                    log.warning("cannot list the cloud", error=str(flight.error or "no answer"))
        self._floor = max(self._floor, floor)
        self._flights.forget_refusals()

    async def close(self) -> None:
        """Cancel the calls under way. The reader stays open."""
        await self._flights.close()

    def _valid(self, stamp: Stamp) -> bool:
        return stamp >= self._floor and self._clock.now() - stamp.time <= MAX_AGE

    def _known(self, shelf: _Shelf[T], name: str, enough: Callable[[T], bool]) -> _Fact[T] | None:
        fact = shelf.facts.get(name)
        if fact is None:
            return None
        if fact.value is not None and enough(fact.value) and self._valid(fact.stamp):
            return fact
        return fact if self._clock.now() < fact.conclusive_until else None

    async def _place(self, deadline: float) -> Placement:
        async def read(_: Flight) -> None:
            self._placement = await self._reader.placement()

        await self._flights.admit("placement")
        if not self._placement:
            await self._flights.finish(self._flights.start("placement", read), deadline)
        assert self._placement
        return self._placement

    async def _find(self, shelf: _Shelf[T], name: str, enough: Callable[[T], bool]) -> T | None:
        if fact := self._known(shelf, name, enough):
            return fact.value
        if not is_name(name):
            return None
        flights, deadline = self._flights, self._clock.now() + PATIENCE
        placement = self._placement or await self._place(deadline)
        if shelf is self._subnets or not placement.shared_vpc:
            await self._list(shelf, placement, deadline)
            if fact := self._known(shelf, name, enough):
                return fact.value
        await flights.admit((shelf, name))
        flight = flights.start((shelf, name), partial(shelf.read_one, name))
        await flights.finish(flight, deadline)
        if fact := shelf.facts.get(name):
            return fact.value
        # A listing that ended in the same moment has replaced the answer.
        return await self._find(shelf, name, enough)

    async def _list(self, shelf: _Shelf[T], placement: Placement, deadline: float) -> None:
        if not self._valid(shelf.listed):
            await self._flights.admit(shelf)
        if self._valid(shelf.listed):
            return
        if not placement.shared_vpc and not self._valid(self._vpcs.listed):
            # Whoever asks for a subnet asks for its VPC next.
            self._flights.start(self._vpcs, self._vpcs.read_all)
        await self._flights.finish(self._flights.start(shelf, shelf.read_all), deadline)
