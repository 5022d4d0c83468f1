"""How a manager runs. `Manager.main` fills this in from flags."""

from dataclasses import dataclass, field
from pathlib import Path

from netctl.base.errors import ConfigError
from netctl.client.config import Config
from netctl.client.http.settings import TransportSettings
from netctl.runtime.election.elector import ElectionSettings


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a manager runs: its cluster, election and addresses.

    Durations are in seconds. An address is `host:port`; None serves nothing.
    """

    #: A kubeconfig's path or a ready `Config`. By default one is found as kubectl would.
    kubeconfig: str | Path | Config | None = None
    #: Narrows each informer that has no namespaces of its own.
    namespaces: tuple[str, ...] | None = None
    #: Overrides each controller's own number.
    workers: int | None = None
    transport: TransportSettings = field(default_factory=TransportSettings)

    leader_elect: bool = True
    #: By default the manager's name, in the namespace of the kubeconfig or the pod.
    lease_name: str | None = None
    lease_namespace: str | None = None
    election: ElectionSettings = field(default_factory=ElectionSettings)
    #: Every replica reconciles a share of the keys, under the Lease and timings above.
    sharded: bool = False

    metrics_address: str | None = None
    health_address: str | None = None
    #: For `status`, which shows the text of errors to whoever can reach it.
    status_address: str | None = None
    webhook_address: str = ":9443"
    webhook_cert_dir: Path | None = None
    #: With no `webhook_cert_dir`, keep a certificate in a Secret and fill in each `caBundle`.
    webhook_self_signed: bool = False

    #: How long running reconciles may go on after the signal to stop.
    shutdown_grace: float = 30
    #: How long a reconcile waits for its caches to show this process's writes.
    cache_wait: float = 10
    #: Readiness fails after nothing but errors for this long.
    unready_after: float = 120
    #: A call that holds the event loop for this long is logged, with where it is.
    blocking_after: float = 1
    #: Liveness fails once the event loop has been held for this long.
    stalled_after: float = 30
    #: Liveness fails if a leader is still at work this long after its Lease has expired.
    overdue_after: float = 20

    def __post_init__(self) -> None:
        if self.sharded and not self.leader_elect:
            raise ConfigError("sharding works through Leases, so it needs leader election on")
