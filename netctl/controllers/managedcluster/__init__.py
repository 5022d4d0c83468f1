"""Turns Cluster API objects of the GCP provider into a VPC, subnets and a GKE cluster.

Each pass has four stages. The first three are pure, so `netctl check` runs them too (`offline`).

1. `spec` finds one cluster's objects and reads them into a `Desired`.
2. `preflight` compares that with what is `Observed` in the cloud, and with the stored `State`.
3. `plan` lists the `Change`s that remain, in order.
4. `reconcile` records and sends the first of them, and writes each object's status.
"""

from netctl.controllers import Host
from netctl.controllers.managedcluster.controller import register
from netctl.controllers.managedcluster.options import Options, Timing

__all__ = ["Options", "Timing", "register", "setup"]


def setup(host: Host) -> None:
    """Declare the controller, with the options that the command line gave."""
    flags = vars(host.manager.args)
    options = Options(
        watch_filter=flags.get("watch_filter", ""),
        token_kubeconfig=flags.get("token_kubeconfig", False),
    )
    register(host.manager, host.gce.provisioner, options)
