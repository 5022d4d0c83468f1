"""Blocking Google calls as coroutines, with retries and typed replies."""

import asyncio
import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from netctl.base.metrics import Registry
from netctl.cloud.config import GceConfig
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce.documents import load_document

if TYPE_CHECKING:
    from netctl.cloud.gce.session import Session

T = TypeVar("T")

_THREADS = 64
_ATTEMPTS = 3
_RETRY_WITHIN = 10.0

# If the interpreter shuts down while a daemon thread is importing a native module, the process can
# abort. So an exit waits for the imports, which take well under a second, and lets no more begin.
_LOADING = threading.Lock()
atexit.register(_LOADING.acquire, timeout=2)


class Calls:
    """Runs each call in a daemon thread: an executor's threads would be joined at exit."""

    def __init__(self, config: GceConfig, metrics: Registry) -> None:
        self._config = config
        self._results = metrics.counter(
            "netctl_cloud_calls_total", "Attempts at cloud calls, by result.", ["result"]
        )
        self.write_failures = metrics.counter(
            "netctl_cloud_write_failures_total",
            "Cloud writes that were refused, or whose operation failed, by result.",
            ["result"],
        )
        # An alert on `increase` sees the first failure only if the series starts at zero.
        self._results.labels("ok")
        for failure in Failure:
            self._results.labels(failure.value)
            self.write_failures.labels(failure.value)
        self._slots = asyncio.Semaphore(_THREADS)
        self._session: Session | None = None
        self._closed = False

    async def send(self, reply: type[T], method: str, /, **arguments: Any) -> T:
        """Call a method such as `compute.networks.list`, and decode its reply."""
        answer = await self.run(lambda session: session.execute(method, arguments))
        try:
            return msgspec.convert(answer, reply)
        except msgspec.ValidationError as error:
            raise CloudError(f"{method}: unexpected reply: {error}") from None

    async def find(self, reply: type[T], method: str, /, **arguments: Any) -> T | None:
        """Like `send`, but None if the cloud says that there is no such resource."""
        try:
            return await self.send(reply, method, **arguments)
        except CloudError as error:
            if error.kind is Failure.NOT_FOUND:
                return None
            raise

    async def run(self, work: Callable[["Session"], T]) -> T:
        """Do `work` in a thread, a few times over while the cloud is unavailable."""
        import tenacity

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(self._worth_retrying),
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_RETRY_WITHIN),
            wait=tenacity.wait_random_exponential(multiplier=0.2),
            reraise=True,
        )
        return await retrying(self._in_thread, work)

    def preload(self) -> None:
        """Load the session in a thread. If that fails, the first call tries again and says why."""

        def load() -> None:
            with suppress(Exception):
                self._load()

        threading.Thread(target=load, name="netctl-cloud", daemon=True).start()

    def close(self) -> None:
        """Refuse further calls and close idle connections."""
        self._closed = True
        if self._session:
            self._session.close()

    def _worth_retrying(self, error: BaseException) -> bool:
        unavailable = isinstance(error, CloudError) and error.kind is Failure.UNAVAILABLE
        return unavailable and not self._closed

    async def _in_thread(self, work: Callable[["Session"], T]) -> T:
        outcome: Future[T] = Future()

        def perform() -> None:
            try:
                session = self._load()
            except Exception as error:
                if outcome.set_running_or_notify_cancel():
                    outcome.set_exception(error)
                return
            # Loading takes a while, and a write whose caller has gone must not start after it.
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work(session))
                except Exception as error:
                    outcome.set_exception(error)

        async with self._slots:
            if self._closed:
                raise CloudError("the cloud client is closed")
            threading.Thread(target=perform, name="netctl-cloud", daemon=True).start()
            try:
                answer = await asyncio.wrap_future(outcome)
            except CloudError as error:
                self._results.labels(error.kind.value).inc()
                raise
            self._results.labels("ok").inc()
            return answer

    def _load(self) -> "Session":
        with _LOADING:
            if self._session is None:
                # Before the imports, so that they reuse the megabytes that reading it takes.
                load_document("compute")
                from netctl.cloud.gce.session import Session

                self._session = Session(self._config)
            return self._session
