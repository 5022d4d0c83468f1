"""A kind with three versions."""

from typing import Annotated

import netctl

GROUP = "versions.example.com"


class Port(netctl.Model):
    name: str
    number: int = 80
    tls: bool = False


class Spec(netctl.Model):
    hosts: Annotated[list[str], netctl.Meta(min_length=1)]
    replicas: int = 1
    ports: list[Port] = []
    notes: str = ""
    weight: Annotated[int, netctl.Meta(le=100)] | None = None


class Status(netctl.Status):
    seen: int = 0


class OldPort(netctl.Model):
    name: str
    number: int = 80


class OldSpec(netctl.Model):
    host: str
    copies: int = 1
    ports: list[OldPort] = []
    legacy: str = ""


def declare(name="Proxy", **options):
    """Return a manager and the models of a new kind: the stored one, then two older ones."""

    class Proxy(netctl.Resource, api_version=f"{GROUP}/v1", kind=name, crd=True):
        spec: Spec
        status: Status = netctl.field(default_factory=Status)

    class Beta(netctl.Resource, api_version=f"{GROUP}/v1beta1", kind=name, crd=True):
        spec: OldSpec
        status: Status = netctl.field(default_factory=Status)

    class Alpha(netctl.Resource, api_version=f"{GROUP}/v1alpha1", kind=name):
        host: str

    def upgrade(old):
        old.metadata.labels.clear()
        if old.spec.host == "boom":
            raise KeyError("hush")
        ports = [Port(name=port.name, number=port.number) for port in old.spec.ports]
        spec = Spec(hosts=[old.spec.host], replicas=old.spec.copies, ports=ports)
        return Proxy(metadata=netctl.ObjectMeta(name="other"), spec=spec, status=old.status)

    def downgrade(new):
        ports = [OldPort(name=port.name, number=port.number) for port in new.spec.ports]
        spec = OldSpec(host=new.spec.hosts[0], copies=new.spec.replicas, ports=ports)
        return Beta(spec=spec, status=new.status)

    manager = netctl.Manager("proxies")
    webhooks = netctl.Webhooks(manager)
    webhooks.convert(Beta, Proxy, to_stored=upgrade, from_stored=downgrade, **options)
    webhooks.convert(
        Alpha,
        Proxy,
        to_stored=lambda old: Proxy(spec=Spec(hosts=[old.host])),
        from_stored=lambda new: Alpha(host=new.spec.hosts[0]),
    )
    return manager, Proxy, Beta, Alpha
