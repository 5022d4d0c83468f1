"""`netctl run --webhooks=ipaddress,shoot` over TLS on loopback, beside a real API server.

The load comes from this process, which should have a core of its own.
"""

import asyncio
import contextlib
import json
import re
import ssl
import statistics
import time
import urllib.request

from hack.bench.harness import NETCTL, Subject
from netctl.cli.dev.validators import install_stand_ins
from netctl.testing import ControlPlane
from netctl.testing.controlplane.process import LOOPBACK, free_port
from tests.support import admission as samples

ADDRESSES = "/validate-ipam-cluster-x-k8s-io-v1beta2-ipaddress"
SHOOTS = "/webhooks/validate"
CONNECTIONS = 16
RATE = 1000


class Server:
    """The process under test, and connections to it."""

    def __init__(self, subject, port, ca_file):
        self.subject, self._port = subject, port
        self._tls = ssl.create_default_context(cafile=ca_file)

    async def connect(self):
        """Return a function that sends one request and checks that it was admitted."""
        reader, writer = await asyncio.open_connection(LOOPBACK, self._port, ssl=self._tls)

        async def ask(request):
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
            if b'"allowed":true' not in body:
                raise SystemExit(f"not admitted: {body[:500]}")

        return ask


def request_for(path, obj, old=None):
    review = samples.review_of(obj, "UPDATE" if old else "CREATE", old)
    group, _, version = obj["apiVersion"].partition("/")
    review["request"] |= {
        "kind": {"group": group, "version": version, "kind": obj["kind"]},
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
    }
    body = json.dumps(review).encode()
    head = f"POST {path}?timeout=10s HTTP/1.1\r\nHost: {LOOPBACK}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def shoot_with(size):
    zones = [{"name": f"z{i}", "workers": f"10.8.{i // 16}.{i % 16 * 16}/28"} for i in range(size)]
    pools = [samples.pool(f"p{i}", [f"z{i}"]) for i in range(size)]
    provider = "spec.provider"
    changes = {
        f"{provider}.infrastructureConfig.networks.zones": zones,
        f"{provider}.workers": pools,
    }
    return samples.edited(samples.shoot(), changes)


async def flat_out(server, request, seconds, connections):
    """Return the wall time and the server's CPU time per review, each connection never idle."""
    links = [await server.connect() for _ in range(connections)]
    cpu, started = server.subject.cpu, time.perf_counter()

    async def drive(ask):
        count = 0
        while time.perf_counter() < started + seconds:
            await ask(request)
            count += 1
        return count

    total = sum(await asyncio.gather(*map(drive, links)))
    return (time.perf_counter() - started) / total, (server.subject.cpu - cpu) / total


async def paced(server, request, seconds):
    """Return latencies at a steady rate, each from when its request was due, so stalls count."""
    links = [await server.connect() for _ in range(CONNECTIONS)]
    started, latencies = time.perf_counter() + 0.05, []

    async def drive(first, ask):
        for number in range(first, int(seconds * RATE), CONNECTIONS):
            due = started + number / RATE
            await asyncio.sleep(due - time.perf_counter())
            since = min(due, time.perf_counter())
            await ask(request)
            latencies.append(time.perf_counter() - since)

    await asyncio.gather(*(drive(first, ask) for first, ask in enumerate(links)))
    return latencies


async def measure(server, seconds):
    request = request_for(ADDRESSES, samples.address())
    await flat_out(server, request, 0.3, CONNECTIONS)
    wall, cpu = await flat_out(server, request, seconds, CONNECTIONS)
    print(f"IPAddress create, claim cached, {CONNECTIONS} connections")
    print(f"  flat out: {1 / wall:,.0f}/s; {cpu * 1e6:.0f} µs of CPU each, {1 / cpu:,.0f}/s a core")
    cuts = statistics.quantiles(await paced(server, request, seconds), n=100)
    print(f"  at {RATE:,}/s: p50 {cuts[49] * 1e3:.2f} ms, p99 {cuts[98] * 1e3:.2f} ms")
    for operation in ("create", "update"):
        print(f"Shoot {operation}, one at a time")
        for size in (10, 100, 1000):
            shoot = shoot_with(size)
            request = request_for(SHOOTS, shoot, shoot if operation == "update" else None)
            wall, cpu = await flat_out(server, request, seconds / 5, 1)
            print(f"  {size:>4} zones and pools: {wall * 1e3:6.2f} ms; {cpu * 1e3:6.2f} ms of CPU")


def is_ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{LOOPBACK}:{port}/readyz", timeout=5):
        return True


def add_flags(parser):
    parser.add_argument("--seconds", type=int, choices=range(1, 61), default=5, metavar="1..60")


async def run(args):
    with ControlPlane() as plane:
        install_stand_ins(plane)
        for obj in (samples.claim(), samples.secret_binding(), samples.secret()):
            plane.kubectl("create", "-f-", stdin=json.dumps(obj))
        plane.authority.serving().write(plane.folder)
        port, health = free_port(), free_port()
        command = [
            *(*NETCTL, "run"),
            *("--controllers=", "--webhooks=ipaddress,shoot", "--metrics-bind-address=0"),
            f"--kubeconfig={plane.kubeconfig}",
            f"--webhook-cert-dir={plane.folder}",
            f"--webhook-bind-address={LOOPBACK}:{port}",
            f"--health-probe-bind-address={LOOPBACK}:{health}",
        ]
        with Subject(command) as subject:
            await subject.until(lambda: is_ready(health))
            await measure(Server(subject, port, plane.ca_file), args.seconds)
