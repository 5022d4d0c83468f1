"""A relay in front of the API server that breaks things on request."""

import json
import ssl
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from netctl.testing.background import Background
from netctl.testing.controlplane.plane import ControlPlane
from netctl.testing.controlplane.process import LOOPBACK, reserved_port
from netctl.testing.relay.faults import Fault, Predicate, RelayedRequest, Reply, status_object
from netctl.testing.relay.proxy import Proxy


class FaultRelay:
    """An HTTPS proxy for a control plane, in a thread of its own, for the length of a `with` block.

    Each fault is in force when its method returns, and may be set from any thread. The relay ends
    TLS, so tokens pass through it and client certificates do not. While the API server is down, it
    closes each connection that brings a request.
    """

    url: str
    port: int
    kubeconfig: Path
    """Signs in as `admin`, through the relay."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self._plane = control_plane

    def __enter__(self) -> Self:
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(*self._plane.serving_files)
        trust = ssl.create_default_context(cafile=self._plane.ca_file)
        with ExitStack() as stack:
            self.port = stack.enter_context(reserved_port())
            self.url = f"https://{LOOPBACK}:{self.port}"
            self.kubeconfig = self.kubeconfig_for()
            self._proxy = Proxy(self.port, self._plane.url, serving, trust)
            self._call = stack.enter_context(Background("fault-relay", lambda: self._proxy)).call
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def kubeconfig_for(self, user: str = "admin") -> Path:
        """Write a kubeconfig that goes through the relay. See `ControlPlane.token_for`."""
        return self._plane.kubeconfig_for(user, self.url)

    @property
    def requests(self) -> list[RelayedRequest]:
        """The log, oldest first. It is the live list, so `clear()` empties it.

        Requests that a silenced connection swallowed are not in it.
        """
        return self._proxy.requests

    @property
    def open_watches(self) -> int:
        """How many watches are being served. Silenced ones do not count."""
        return len(self._proxy.watches)

    def cut(self) -> None:
        """Close every connection, and refuse new ones until `restore`."""
        self._call(self._proxy.cut)

    def restore(self) -> None:
        """Accept connections again after `cut`."""
        self._call(self._proxy.listen)

    def drop(self) -> None:
        """Close the connections now open. New ones work."""
        self._call(self._proxy.drop)

    def silence(self) -> None:
        """Swallow all traffic on the connections now open, without closing them. New ones work."""
        self._call(self._proxy.silence)

    def delay(self, seconds: float, *, watches_only: bool = False) -> None:
        """Hold each reply and watch event for this long, in order. Requests are not held.

        A new delay also applies to what is being held: `delay(0)` releases it all.
        """
        self._call(self._proxy.set_delay, seconds, watches_only)

    def fail(
        self,
        status: int,
        *,
        method: str | None = None,
        path: str | None = None,
        watch: bool | None = None,
        when: Predicate | None = None,
        times: int | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Fault:
        """Answer matching requests without passing them on, `times` times or until removed.

        A request matches if it has this `method`, its path contains `path`, it is or is not a
        `watch`, and `when(request)` is true. The oldest matching fault wins. The answer is a Status
        unless `body` gives text, bytes or a value to send as JSON.
        """
        return self._add(Fault(Reply.of(status, body, headers), method, path, watch, when, times))

    def misroute(self, *, path: str | None = None, times: int | None = None) -> Fault:
        """Answer as a proxy that has lost its route: a plain-text 404 that is not a Status.

        The open watches are ended, so that their clients meet the fault at once.
        """
        fault = self.fail(404, path=path, times=times, body="404 page not found\n")
        self.end_watches()
        return fault

    def lose_reply(
        self,
        *,
        method: str | None = None,
        path: str | None = None,
        watch: bool | None = None,
        when: Predicate | None = None,
        times: int | None = 1,
    ) -> Fault:
        """Let a matching request (see `fail`) take effect, then close without answering it."""
        return self._add(Fault(None, method, path, watch, when, times))

    def expire_watches(self) -> int:
        """End each open watch with an ERROR event of code 410. Return how many there were."""
        event = {"type": "ERROR", "object": status_object(410, "too old resource version")}
        return int(self._call(self._proxy.send_to_watches, json.dumps(event).encode() + b"\n", b""))

    def end_watches(self) -> int:
        """End each open watch cleanly, as its timeout would. Return how many there were."""
        return self.inject(b"")

    def inject(self, data: bytes) -> int:
        """Write bytes into each open watch, between two events. Return how many there were."""
        return int(self._call(self._proxy.send_to_watches, data))

    def heal(self) -> None:
        """Undo `cut`, `delay`, `fail`, `misroute` and `lose_reply`, but not `silence`."""
        self._call(self._proxy.faults.clear)
        self.delay(0)
        self.restore()

    def _add(self, fault: Fault) -> Fault:
        self._call(self._proxy.faults.append, fault)
        return fault
