"""Turns Cluster API objects of the GCP provider into a VPC, subnets and a GKE cluster."""

from netctl.controllers import Host
from netctl.controllers.managedcluster.controller import register
from netctl.controllers.managedcluster.facts import Facts
from netctl.controllers.managedcluster.kinds import Problem
from netctl.controllers.managedcluster.offline import Finding, check_documents
from netctl.controllers.managedcluster.options import Options, Timing

__all__ = [
    "Facts",
    "Finding",
    "Options",
    "Problem",
    "Timing",
    "check_documents",
    "register",
    "setup",
]


def setup(host: Host) -> None:
    """Declare the controller, with the options that the command line gave."""
    flags = vars(host.manager.args)
    options = Options(
        watch_filter=flags.get("watch_filter", ""),
        token_kubeconfig=flags.get("token_kubeconfig", False),
    )
    register(host.manager, host.gce.provisioner, options)
