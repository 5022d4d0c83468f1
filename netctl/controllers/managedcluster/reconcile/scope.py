"""The means with which one pass over one cluster reads and writes."""

from dataclasses import dataclass

from netctl import Context
from netctl.cloud import Provisioner
from netctl.controllers.managedcluster.options import Options
from netctl.controllers.managedcluster.reconcile.journal import Journal
from netctl.controllers.managedcluster.reconcile.status import StatusWriter
from netctl.controllers.managedcluster.spec.objects import ClusterObjects
from netctl.controllers.managedcluster.state import State


@dataclass(frozen=True)
class Scope:
    """It carries no results between stages. The record changes only through `journal`."""

    ctx: Context
    cloud: Provisioner
    options: Options
    objects: ClusterObjects
    journal: Journal
    status: StatusWriter

    @property
    def state(self) -> State:
        """The record as it was last stored."""
        return self.journal.state
