"""Shows how the objects in the sandbox are doing: each change as a line, and a table."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

import netctl
from netctl.base.text import printable
from netctl.controllers import kinds

State = Literal["ready", "waiting", "failed"]
_COLOURS = {"ready": "green", "waiting": "yellow", "failed": "red"}


class Followed(NamedTuple):
    """A kind that a controller judges, and the condition that it writes."""

    kind: netctl.Kind[netctl.Json]
    condition: str


#: By controller.
FOLLOWED = {
    "gkenetworkparamset": [
        Followed(netctl.kind(kinds.API_VERSION, "GKENetworkParamSet"), kinds.READY)
    ],
    "networksync": [Followed(netctl.kind(kinds.API_VERSION, "Network"), kinds.PARAMS_READY)],
    "managedcluster": [
        Followed(netctl.kind("infrastructure.cluster.x-k8s.io/v1beta1", name), kinds.READY)
        for name in ("GCPManagedCluster", "GCPManagedControlPlane", "GCPManagedMachinePool")
    ],
}
# These wait for an object that only the user can add.
_INCOMPLETE = (
    "WaitingForCluster",
    "WaitingForControlPlane",
    "GKEControlPlaneRequiresAtLeastOneNodePool",
)


class Row(NamedTuple):
    """One object's state."""

    name: str
    state: State
    reason: str
    detail: str


def row_for(obj: netctl.Json, condition: str) -> Row | None:
    """Sum an object up; None if it is none of netctl's business."""
    reference = obj.get("spec", {}).get("parametersRef", {})
    if obj["kind"] == "Network" and reference.get("kind", "").lower() != "gkenetworkparamset":
        return None
    meta, status = netctl.meta(obj), obj.get("status", {})
    name = f"{obj['kind']}/{meta.key}"
    found = next((c for c in status.get("conditions", ()) if c["type"] == condition), None)
    if meta.deletion_timestamp:
        holder = status.get("networkName")
        return Row(name, "waiting", "Terminating", f"held by Network {holder}" if holder else "")
    if found is None:
        return Row(name, "waiting", "", "no verdict yet")
    reason = found.get("reason", "")
    if found["status"] == "True":
        if not reason:  # Cluster API's true conditions have no reason
            return Row(name, "ready", condition, found.get("message", ""))
        return Row(
            name, "ready", reason, ", ".join(status.get("podCIDRs", {}).get("cidrBlocks", ()))
        )
    passing = found["status"] == "Unknown" or found.get("severity") == "Info"
    passing = passing and reason not in _INCOMPLETE
    return Row(name, "waiting" if passing else "failed", reason, found.get("message", ""))


class Board:
    """Draws on a console. Text from objects is never markup or an escape code."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: dict[str, Row] = {}

    def show_changes(self, rows: Iterable[Row]) -> None:
        """Print a line for each object that differs from the last call."""
        now = {row.name: row for row in rows}
        for name in self._shown.keys() - now.keys():
            self._console.print(Text(printable(f"{name} deleted"), "dim"))
        for row in now.values():
            if row != self._shown.get(row.name) and row.reason:
                self._console.print(Text(" ").join(_cells(row)), soft_wrap=True)
        self._shown = now

    def show_table(self, rows: Iterable[Row]) -> None:
        """Print every object."""
        table = Table(box=None, pad_edge=False)
        for title in ("OBJECT", "STATE", "REASON", "DETAIL"):
            table.add_column(title, overflow="fold", no_wrap=title in ("STATE", "REASON"))
        for row in rows:
            table.add_row(*_cells(row))
        self._console.print("", table, "")


def _cells(row: Row) -> list[Text]:
    styles = ("", _COLOURS[row.state], "", "dim")
    return [Text(printable(cell), style) for cell, style in zip(row, styles, strict=True)]
