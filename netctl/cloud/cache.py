"""The read cache that keeps the number of cloud calls independent of the number of readers."""

import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from netctl.base.clock import REAL_CLOCK, Clock
from netctl.base.logs import get_logger
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.names import is_name
from netctl.cloud.networks import NetworkReader, Placement, Subnet, Vpc
from netctl.cloud.sharing import PATIENCE, SharedCall, SharedCalls, Stamp

MAX_AGE = 60.0
_REFRESH_PATIENCE = 10.0
_LATE_ANSWER_LIFE = 12.0
_NEVER = Stamp(-1, -math.inf)

log = get_logger(__name__)
T = TypeVar("T", Subnet, Vpc)


@dataclass(slots=True)
class _Entry(Generic[T]):
    value: T | None
    stamp: Stamp
    # Absence is normally read live. When an answer comes after its caller has given up, the retry
    # may rely on it until this time. Otherwise a slow cloud could never prove anything absent.
    proves_absence_until: float = -math.inf


class _Collection(Generic[T]):
    """What is known about one kind of resource. Of two answers, that of the later call counts."""

    def __init__(
        self,
        kind: str,
        get: Callable[[str], Awaitable[T | None]],
        list_all: Callable[[], Awaitable[Sequence[T]]],
        clock: Clock,
    ) -> None:
        self.kind = kind
        self.entries: dict[str, _Entry[T]] = {}
        self.listed = _NEVER
        self._get: Callable[[str], Awaitable[T | None]] = get
        self._list_all: Callable[[], Awaitable[Sequence[T]]] = list_all
        self._clock = clock
        self._refused = False

    async def read_all(self, call: SharedCall) -> None:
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
        if call.began > self.listed:
            newer = {
                name: entry for name, entry in self.entries.items() if entry.stamp > call.began
            }
            self.entries = {item.name: _Entry(item, call.began) for item in items} | newer
            self.listed = call.began

    async def read_one(self, name: str, call: SharedCall) -> None:
        entry: _Entry[T] = _Entry(await self._get(name), call.began)
        if call.late:
            entry.proves_absence_until = self._clock.now() + _LATE_ANSWER_LIFE
        known = self.entries.get(name)
        if known is None or entry.stamp > known.stamp:
            self.entries[name] = entry
        else:
            known.proves_absence_until = max(known.proves_absence_until, entry.proves_absence_until)


class NetworkCache:
    """Answers from one listing of subnets and VPCs, and reads live whatever that lacks.

    No answer is older than 60 s or than the last `refresh`. A read that needs the cloud raises
    `CloudError` after 4 s, and at once for 2 s after the cloud has failed: callers are to retry.
    """

    def __init__(self, reader: NetworkReader, clock: Clock = REAL_CLOCK) -> None:
        self._reader, self._clock = reader, clock
        self._calls = SharedCalls(clock)
        self._subnets = _Collection("subnets", reader.get_subnet, reader.list_subnets, clock)
        self._vpcs = _Collection("VPCs", reader.get_vpc, reader.list_vpcs, clock)
        self._placement: Placement | None = None
        self._not_before = _NEVER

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
        not_before = self._calls.stamp()
        deadline = not_before.time + _REFRESH_PATIENCE
        try:
            placement = await self.placement()
        except CloudError as error:
            log.warning("cannot tell where the cluster lives", error=str(error))
        else:
            started = [self._calls.start(self._subnets, self._subnets.read_all)]
            if not placement.shared_vpc:
                started.append(self._calls.start(self._vpcs, self._vpcs.read_all))
            not_before = min(not_before, *(call.began for call in started))
            await self._calls.wait(started, deadline)
            for call in started:
                if call.error or not call.task.done():
                    log.warning("cannot list the cloud", error=str(call.error or "no answer"))
        self._not_before = max(self._not_before, not_before)
        self._calls.forget_refusals()

    async def close(self) -> None:
        """Cancel the calls under way. The reader stays open."""
        await self._calls.close()

    def _valid(self, stamp: Stamp) -> bool:
        return stamp >= self._not_before and self._clock.now() - stamp.time <= MAX_AGE

    def _known(
        self, collection: _Collection[T], name: str, enough: Callable[[T], bool]
    ) -> _Entry[T] | None:
        entry = collection.entries.get(name)
        if entry is None:
            return None
        if entry.value is not None and enough(entry.value) and self._valid(entry.stamp):
            return entry
        return entry if self._clock.now() < entry.proves_absence_until else None

    async def _place(self, deadline: float) -> Placement:
        async def read(_: SharedCall) -> None:
            self._placement = await self._reader.placement()

        await self._calls.admit("placement")
        if not self._placement:
            await self._calls.finish(self._calls.start("placement", read), deadline)
        assert self._placement
        return self._placement

    async def _find(
        self, collection: _Collection[T], name: str, enough: Callable[[T], bool]
    ) -> T | None:
        if entry := self._known(collection, name, enough):
            return entry.value
        if not is_name(name):
            return None
        calls, deadline = self._calls, self._clock.now() + PATIENCE
        placement = self._placement or await self._place(deadline)
        if collection is self._subnets or not placement.shared_vpc:
            await self._list(collection, placement, deadline)
            if entry := self._known(collection, name, enough):
                return entry.value
        await calls.admit((collection, name))
        call = calls.start((collection, name), partial(collection.read_one, name))
        await calls.finish(call, deadline)
        if entry := collection.entries.get(name):
            return entry.value
        # A listing that ended in the same moment has replaced the answer.
        return await self._find(collection, name, enough)

    async def _list(
        self, collection: _Collection[T], placement: Placement, deadline: float
    ) -> None:
        if not self._valid(collection.listed):
            await self._calls.admit(collection)
        if self._valid(collection.listed):
            return
        if not placement.shared_vpc and not self._valid(self._vpcs.listed):
            # Callers ask for a subnet's VPC next, so list those at the same time.
            self._calls.start(self._vpcs, self._vpcs.read_all)
        await self._calls.finish(self._calls.start(collection, collection.read_all), deadline)
