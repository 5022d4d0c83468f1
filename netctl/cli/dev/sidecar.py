"""The sidecar's sandbox: a Google Cloud emulator, sample networks and a sample cluster."""

import argparse
from collections.abc import Iterator

import netctl
from netctl import Json
from netctl.cli import run
from netctl.cli.dev import child, samples, standins
from netctl.cli.dev.sandbox import run_sandbox
from netctl.cli.dev.scenario import Kinds, Scenario, applying
from netctl.cli.dev.validators import install_stand_ins
from netctl.cli.dev.view.display import Display
from netctl.cli.dev.view.tree import Summary, conditions_of
from netctl.controllers import kinds
from netctl.documents import read_objects
from netctl.runtime.manifests import crd_for
from netctl.testing import ControlPlane, GceEmulator

_CAPI_PROVIDER = "infrastructure.cluster.x-k8s.io/v1beta1"
_MANAGED = ("GCPManagedCluster", "GCPManagedControlPlane", "GCPManagedMachinePool")
#: By controller, the kinds that it reports on.
_FOLLOWED = {
    "gkenetworkparamset": [(kinds.API_VERSION, "GKENetworkParamSet")],
    "networksync": [(kinds.API_VERSION, "Network")],
    "managedcluster": [
        ("cluster.x-k8s.io/*", "Cluster"),
        *((_CAPI_PROVIDER, name) for name in _MANAGED),
    ],
}
# These wait for an object that only the user can add.
_INCOMPLETE = (
    "WaitingForCluster",
    "WaitingForControlPlane",
    "GKEControlPlaneRequiresAtLeastOneNodePool",
)
# Seconds that a cloud operation takes once the user is watching, so that each step can be seen.
_OPERATION_TIME = 2


def run_sidecar(args: argparse.Namespace) -> int:
    """Start the emulator, and the sandbox around it."""
    subnets = list(map(samples.SampleSubnet.parse, args.subnet))
    display = Display(stderr=bool(args.output))
    with GceEmulator() as gce:
        scenario = SidecarScenario(args, gce, display)
        for subnet in [*(samples.SUBNETS if scenario.networks else ()), *subnets]:
            gce.add_subnet(*subnet)
        return run_sandbox(args, scenario, display)


class SidecarScenario(Scenario):
    """Follows the kinds of the chosen controllers, each by the condition that netctl writes."""

    all_must_be_ready = True

    def __init__(self, args: argparse.Namespace, gce: GceEmulator, display: Display) -> None:
        host = run.build(args, lambda: gce.config(samples.CLUSTER_VPC, samples.CLUSTER_SUBNET))
        super().__init__(host.manager)
        self._gce, self._enabled, self._webhooks = gce, host.enabled, args.webhooks
        self._clusters = "managedcluster" in host.enabled
        self.networks = set(host.enabled) != {"managedcluster"}
        if self._clusters:
            gce.after_write = lambda call: display.say(
                f"cloud: {call} {call.body.get('name', '')}", "dim"
            )

    def prepare(self, plane: ControlPlane) -> None:
        place = plane.folder / "gce.conf"
        config = self._gce.write_config(place, samples.CLUSTER_VPC, samples.CLUSTER_SUBNET)
        self.environ = {child.CLOUD_CONFIG_VARIABLE: str(config), **self._gce.environ}
        crds = [crd_for(kinds.ParamSet), crd_for(kinds.Network)]
        plane.install_crds(*crds, *(standins.standin_crds() if self._clusters else ()))
        if self._webhooks:
            install_stand_ins(plane)

    def samples(self, *, once: bool) -> list[Json]:
        cluster = read_objects([standins.SAMPLE]) if self._clusters else []
        return [*(samples.objects() if self.networks else ()), *cluster]

    def roots(self, needs: child.Needs) -> Kinds:
        return [kind for name in self._enabled for kind in _FOLLOWED.get(name, ())]

    def others(self, needs: child.Needs, given: Kinds) -> Kinds:
        return []

    def summary_of(self, obj: Json) -> Summary | None:
        if obj["kind"] in ("Cluster", *_MANAGED) and (row := standins.cluster_row(obj)):
            return Summary(*row)
        reference = obj.get("spec", {}).get("parametersRef", {})
        foreign = reference.get("kind", "").lower() != "gkenetworkparamset"
        if obj["kind"] == "Cluster" or (obj["kind"] == "Network" and foreign):
            return None
        return _summary_of(obj, kinds.PARAMS_READY if obj["kind"] == "Network" else kinds.READY)

    def printed(self, obj: Json) -> Json | None:
        return None if obj["kind"] == "Cluster" else obj

    def things_to_try(self, status_address: str, *, files: bool) -> Iterator[tuple[str, str]]:
        if self.networks and not files:
            yield from samples.THINGS_TO_TRY.items()
        if self._clusters and not files:
            yield from standins.THINGS_TO_TRY.items()
        for name in self._webhooks:
            yield "see a webhook refuse", applying(samples.REFUSED[name])

    def settled(self) -> None:
        self._gce.operation_time = _OPERATION_TIME


def _summary_of(obj: Json, condition: str) -> Summary:
    status, found = obj.get("status", {}), conditions_of(obj).get(condition)
    if netctl.meta(obj).deletion_timestamp:
        holder = status.get("networkName")
        return Summary("waiting", "Terminating", f"held by Network {holder}" if holder else "")
    if found is None:
        return Summary("waiting", "", "not reconciled yet")
    reason, message = found.get("reason", ""), found.get("message", "")
    if found["status"] == "True":
        cidrs = ", ".join(status.get("podCIDRs", {}).get("cidrBlocks", ()))
        # Cluster API's true conditions have no reason.
        return Summary("ready", reason, cidrs) if reason else Summary("ready", condition, message)
    passing = found["status"] == "Unknown" or found.get("severity") == "Info"
    return Summary(
        "waiting" if passing and reason not in _INCOMPLETE else "failed", reason, message
    )
