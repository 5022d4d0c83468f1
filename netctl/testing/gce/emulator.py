"""The emulator as tests and `netctl dev` see it: its contents, its address and its faults."""

import copy
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.message import Message
from pathlib import Path
from typing import Any, NamedTuple, Self

from netctl.cloud import GceConfig
from netctl.cloud.gce.bodies import secondary_ranges
from netctl.cloud.names import last_part, subnet_path, vpc_path
from netctl.testing.gce.compute import Compute
from netctl.testing.gce.discovery import request_faults
from netctl.testing.gce.gke import Gke
from netctl.testing.gce.protocol import Exchange, Hangup, Json, Refusal, not_found
from netctl.testing.gce.server import Server
from netctl.testing.gce.store import Store

Hook = Callable[[Exchange], object]

_TOKEN_LIFE = timedelta(hours=1)


class _WriteFault(NamedTuple):
    matching: str
    refusal: Refusal
    in_operation: bool


class GceEmulator:
    """Compute, GKE and the metadata server, in any project, on a thread of their own.

    Use it as a context manager, from any thread or event loop. Set these at any time:

    - `latency`, `hang`, `fail_with` (an HTTP status or a key of `ERROR_SHAPES`): for all API calls.
    - `deny_list`, `deny` (names): 403 for listings, and for those resources.
    - `page_size`; `operation_time`, the seconds that a write takes.
    - `metadata`: the metadata server's values by path. `metadata_down` makes it answer 503.
    - `before_write`, `after_write`, `after_call`: hooks. They run in the server's threads before
      the reply is sent, and may raise `Hangup`.

    `calls` lists each API call as `"GET projects/..."`, and `writes` those that ask for a change.
    """

    def __init__(self, project: str = "demo-project", region: str = "us-central1") -> None:
        self.project, self.region = project, region
        self.token = secrets.token_urlsafe(32)
        self.calls: list[str] = []
        self.writes: list[str] = []
        self.latency = 0.0
        self.fail_with: int | str | None = None
        self.deny_list = False
        self.deny: set[str] = set()
        self.page_size = 500
        self.operation_time = 0.0
        self.before_write: Hook | None = None
        self.after_write: Hook | None = None
        self.after_call: Hook | None = None
        self.metadata_down = False
        self.metadata = {
            "": "computeMetadata/",
            "project/project-id": project,
            "instance/zone": f"projects/1/zones/{region}-b",
            "instance/network-interfaces/0/network": "projects/1/networks/default",
            "universe/universe-domain": "googleapis.com",
        }
        self._lock = threading.RLock()
        self._store = Store()
        self._compute = Compute(self._store)
        self._gke = Gke(self._store, self._compute)
        self.project_numbers = self._compute.project_numbers
        self._write_faults: list[_WriteFault] = []
        self._flowing, self._stopped = threading.Event(), threading.Event()
        self._flowing.set()
        self._server: Server | None = None

    def __enter__(self) -> Self:
        self._stopped.clear()
        self._server = Server(self._answer)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._flowing.set()
        if self._server:
            self._server.stop()
            self._server = None

    @property
    def address(self) -> str:
        """The `host:port` that it listens on."""
        if not self._server:
            raise RuntimeError("the emulator is not running: use it in a `with` block")
        return f"127.0.0.1:{self._server.socket.getsockname()[1]}"

    @property
    def environ(self) -> dict[str, str]:
        """Variables that send a child process's metadata reads here."""
        return {"GCE_METADATA_HOST": self.address, "GCE_METADATA_IP": self.address}

    @property
    def hang(self) -> bool:
        """While true, API calls get no answer. Those held are answered when it is cleared."""
        return not self._flowing.is_set()

    @hang.setter
    def hang(self, value: bool) -> None:
        (self._flowing.clear if value else self._flowing.set)()

    def config(self, vpc: str = "default", subnet: str = "default", **more: Any) -> GceConfig:
        """Configure a client in this process. `more` sets further fields."""
        return GceConfig(**self._keys(vpc, subnet) | more, metadata_host=self.address)

    def write_config(
        self, path: str | os.PathLike[str], vpc: str = "default", subnet: str = "default"
    ) -> Path:
        """Write a gce.conf for a child process, which also needs `environ`."""
        keys = self._keys(vpc, subnet).items()
        lines = [f"{key.replace('_', '-')} = {value}\n" for key, value in keys]
        Path(path).write_text("[global]\n" + "".join(lines), encoding="utf-8")
        return Path(path)

    def add_vpc(self, name: str, *, project: str | None = None, **fields: Any) -> None:
        """Add or replace a VPC: in custom mode, unless Compute's `fields` say otherwise."""
        with self._lock:
            path = vpc_path(project or self.project, name)
            self._compute.put_network(path, {"autoCreateSubnetworks": False} | fields)

    def add_subnet(
        self,
        name: str,
        vpc: str,
        cidr: str,
        ranges: Mapping[str, str] | None = None,
        *,
        project: str | None = None,
        region: str | None = None,
        **fields: Any,
    ) -> None:
        """Add or replace a subnet, with any more of Compute's `fields`, and make its VPC."""
        project = project or self.project
        network = vpc_path(project, vpc)
        fields |= {
            "network": network,
            "ipCidrRange": cidr,
            "secondaryIpRanges": secondary_ranges(ranges or {}),
        }
        with self._lock:
            if network not in self._store.resources:
                self.add_vpc(vpc, project=project)
            self._compute.put_subnet(subnet_path(project, region or self.region, name), fields)

    def remove_subnet(
        self, name: str, *, project: str | None = None, region: str | None = None
    ) -> None:
        """Take a subnet away."""
        with self.edit() as resources:
            del resources[subnet_path(project or self.project, region or self.region, name)]

    def remove_vpc(self, name: str, *, project: str | None = None) -> None:
        """Take a VPC away. Its subnets stay, as they never would in the real cloud."""
        with self.edit() as resources:
            del resources[vpc_path(project or self.project, name)]

    def remove_cluster(self, path: str) -> None:
        """Take a GKE cluster away, with all that GKE made for it."""
        with self._lock:
            self._gke.remove(path)

    @contextmanager
    def edit(self) -> Iterator[dict[str, Json]]:
        """Lend out all resources by `projects/...` path, to be changed in place."""
        with self._lock:
            self._store.finish_due(self.operation_time)
            yield self._store.resources

    def snapshot(self, collection: str | None = None) -> dict[str, Json]:
        """Copy all resources by path, or those of one collection such as `clusters`."""
        with self.edit() as resources:
            return copy.deepcopy(self._store.of_type(collection) if collection else resources)

    def is_empty(self) -> bool:
        """Say whether no project holds any resource."""
        return not self.snapshot()

    def fail_write(self, matching: str, shape: int | str, *, in_operation: bool = False) -> None:
        """Fail the next write that has `matching` in its `calls` entry, at once or later."""
        with self._lock:
            self._write_faults.append(_WriteFault(matching, Refusal(shape), in_operation))

    def expire_operations(self) -> None:
        """Forget all operations, as Google does with old ones."""
        with self._lock:
            self._store.operations.clear()

    def _keys(self, vpc: str, subnet: str) -> dict[str, Any]:
        return {
            "project_id": self.project,
            "local_zone": f"{self.region}-b",
            "network_name": vpc,
            "subnetwork_name": subnet,
            "api_endpoint": f"http://{self.address}/compute/v1/",
            "container_api_endpoint": f"http://{self.address}/",
        }

    def _answer(self, call: Exchange, headers: Message) -> None:
        api = call.api != "metadata"
        if api:
            self.calls.append(str(call))
            self._flowing.wait()
            if self._stopped.wait(self.latency):
                raise Hangup
        write = api and call.is_write
        if write and self.before_write:
            self.before_write(call)
        try:
            with self.edit():
                reply = self._api(call, headers) if api else self._metadata(call, headers)
                call.status, call.reply = 200, copy.deepcopy(reply)
        except Refusal as refusal:
            call.status, call.reply = refusal.format.status, refusal.reply()
        if write and self.after_write:
            self.after_write(call)
        if self.after_call:
            self.after_call(call)

    def _authenticate(self, headers: Message) -> None:
        given = headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
            raise Refusal("authError", "Request had invalid authentication credentials.")

    def _api(self, call: Exchange, headers: Message) -> Json:
        self._authenticate(headers)
        if call.is_write:
            self.writes.append(str(call))
        if self.fail_with:
            raise Refusal(self.fail_with)
        name = last_part(call.path)
        listing = call.method == "GET" and name in ("networks", "subnetworks")
        if name in self.deny or (listing and self.deny_list):
            raise Refusal("forbidden", f"Required permission is missing for '{call.path}'")
        if call.is_write and (wrong := next(request_faults(call), None)):
            raise Refusal("badRequest", wrong)
        fault = next((f for f in self._write_faults if f.matching in str(call)), None)
        failure = None
        if fault and call.is_write:
            self._write_faults.remove(fault)
            if not fault.in_operation:
                raise fault.refusal
            failure = fault.refusal
        if call.api == "compute":
            return self._compute.handle(call, self.page_size, failure)
        return self._gke.handle(call, failure)

    def _metadata(self, call: Exchange, headers: Message) -> Json | str:
        if self.metadata_down:
            raise Refusal("backendError")
        if (call.method, call.path) == ("POST", "token"):  # what a `token-url` answers
            self._authenticate(headers)
            expiry = datetime.now(UTC) + _TOKEN_LIFE
            return {"accessToken": self.token, "expireTime": expiry.isoformat()}
        if headers.get("Metadata-Flavor") != "Google":
            raise Refusal("forbidden", "Missing Metadata-Flavor: Google header.")
        if call.path in self.metadata:
            return self.metadata[call.path]
        if call.path == "instance/service-accounts/default/":
            return {"email": "default", "aliases": ["default"], "scopes": []}
        if call.path == "instance/service-accounts/default/token":
            seconds = int(_TOKEN_LIFE.total_seconds())
            return {"access_token": self.token, "expires_in": seconds, "token_type": "Bearer"}
        raise not_found(call.path)
