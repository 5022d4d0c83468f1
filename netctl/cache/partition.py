"""An informer lists and watches each of its namespaces apart, so that each can fail apart."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterator, Set
from typing import Self

from netctl.cache.contents import Contents
from netctl.cache.expectations import Expectations
from netctl.cache.reflector import ListWatch, Reflector
from netctl.client.writes import Write


class Partition:
    """Its `reflector` fills its `contents`, and `expectations` holds our writes on their way."""

    def __init__(
        self,
        source: ListWatch,
        namespace: str,
        contents: Contents,
        on_state: Callable[[Self], None],
    ) -> None:
        self.namespace, self.contents = namespace, contents
        self.reflector = Reflector(source, namespace, contents, lambda: on_state(self))
        self.expectations = Expectations(source, self.reflector, contents)
        self.task: asyncio.Task[None] | None = None

    @property
    def readable(self) -> bool:
        """Whether reads may use the contents.

        Without permission to watch, they stay readable, as after any other fault, until they are
        known to lack a write that a reader was promised.
        """
        if self.reflector.forbidden and self.namespace:
            behind = self.reflector.list_wanted or self.expectations.behind()
            return self.contents.filled and not behind
        return self.contents.filled


class Partitions:
    """The partitions of one informer, by namespace. The empty name stands for the whole cluster.

    Probes call `filled` and `lost` from another thread, so those work on copies.
    """

    def __init__(self, source: ListWatch, new_contents: Callable[[], Contents]) -> None:
        self._source, self._new_contents = source, new_contents
        self._all: dict[str, Partition] = {}
        # Two small subsets, so that a reconcile need not look at every namespace.
        self._unfilled_or_forbidden: set[Partition] = set()
        self._written: set[Partition] = set()

    def __iter__(self) -> Iterator[Partition]:
        return iter(tuple(self._all.values()))

    def of(self, namespace: str) -> Partition | None:
        """Return the partition that holds a namespace's objects, if there is one."""
        return self._all.get("") or self._all.get(namespace)

    @property
    def filled(self) -> bool:
        """Whether each is filled or lost, and not all are lost."""
        lost = 0
        for partition in tuple(self._unfilled_or_forbidden):
            if not partition.contents.filled:
                if not self.is_lost(partition):
                    return False
                lost += 1
        return not lost or lost < len(self._all)

    @property
    def lost(self) -> dict[str, str]:
        """The lost namespaces, each with the server's refusal."""
        lost = filter(self.is_lost, tuple(self._unfilled_or_forbidden))
        return {found.namespace: found.reflector.failures.cause for found in lost}

    @property
    def readable(self) -> bool:
        """Whether every one can be read."""
        doubtful = self._unfilled_or_forbidden
        return not doubtful or all(found.readable for found in doubtful)

    def is_lost(self, partition: Partition) -> bool:
        """Say whether this is a forbidden namespace among several. Nothing waits for one."""
        return partition.reflector.forbidden and len(self._all) > 1

    def cover(self, namespaces: Set[str]) -> None:
        """Have one partition for each of these namespaces, and no other."""
        heirs = {namespace: self._new_contents() for namespace in namespaces - self._all.keys()}
        for namespace, contents in heirs.items():
            added = self._all[namespace] = Partition(
                self._source, namespace, contents, self._review
            )
            self._unfilled_or_forbidden.add(added)
        for namespace in self._all.keys() - namespaces:
            removed = self._all.pop(namespace)
            self._unfilled_or_forbidden.discard(removed)
            self._written.discard(removed)
            if removed.task:
                removed.task.cancel()
            removed.contents.hand_over(heirs)

    def suspend(self) -> None:
        """Make each unreadable until its next list, which then shows what really changed."""
        for partition in self:
            partition.contents.filled = False
            self._review(partition)

    def record(self, write: Write) -> None:
        """Expect a write in the partition that it belongs to."""
        if partition := self.of(write.metadata.namespace):
            partition.expectations.record(write)
            self._written.add(partition)

    def own_writes(self) -> Callable[[], Awaitable[None]] | None:
        """Return a function that waits for the writes recorded so far; None if all are shown."""
        if not self._written:
            return None
        self._written = {found for found in self._written if found.expectations.behind()}
        marks = {p: p.expectations.mark() for p in self._written if not self._cannot_catch_up(p)}

        async def wait() -> None:
            for partition, mark in marks.items():
                unless = functools.partial(self._cannot_catch_up, partition)
                await partition.expectations.wait(mark, unless)

        return wait if marks else None

    def _cannot_catch_up(self, partition: Partition) -> bool:
        """Say whether waiting is pointless. Reads of such a partition raise, so none is stale."""
        removed = self._all.get(partition.namespace) is not partition
        return removed or not partition.contents.filled or self.is_lost(partition)

    def _review(self, partition: Partition) -> None:
        if partition.contents.filled and not partition.reflector.forbidden:
            self._unfilled_or_forbidden.discard(partition)
        else:
            self._unfilled_or_forbidden.add(partition)
        if partition.expectations.behind():
            self._written.add(partition)
        self._source.progress.notify()
