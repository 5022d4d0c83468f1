"""The custom kinds of these tests. Each new CRD costs the server two seconds, so there are few."""

import enum
from datetime import datetime
from typing import Annotated, Any, Literal

import netctl

API = "authoring.example.com/v1"


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Window(netctl.Model):
    """From when, until when."""

    opens: int = 0
    closes: int = 24


class WidgetSpec(netctl.Model):
    size: Annotated[
        int,
        netctl.Meta(gt=0, description="How large."),
        netctl.rule("self >= oldSelf", "cannot shrink"),
        netctl.rule("self != 13", "unlucky"),
    ] = 1
    theme: str = ""
    colour: Colour = Colour.RED
    y: Literal["y", "N", "1e3", "0o17", "on"] = "y"
    window: Annotated[Window, netctl.rule("self.opens < self.closes", "closes early")] | None = None
    port: int | str | None = None
    due_dates: dict[str, list[datetime]] = {}
    extra: netctl.Json = {}
    anything: Any = None
    blob: bytes | None = None


class WidgetStatus(netctl.Status):
    observed_generation: int | None = None
    seen: str = ""


CRD = netctl.Crd(short_names=["wdg"], columns=[netctl.Column("Size", ".spec.size", "integer")])


class Widget(netctl.Resource, api_version=API, crd=CRD):
    spec: WidgetSpec = netctl.field(default_factory=WidgetSpec)
    status: WidgetStatus | None = None


class Theme(netctl.Resource, api_version=API, crd=netctl.Crd(scope="Cluster")):
    shade: str = ""


class ConfigMap(netctl.Resource, api_version="v1"):
    data: dict[str, str] = {}


def widget(namespace, name="one", labels=None, **spec):
    metadata = netctl.ObjectMeta(name=name, namespace=namespace, labels=labels or {})
    return Widget(metadata=metadata, spec=WidgetSpec(**spec))


def config_map(namespace, name="one", **data):
    return ConfigMap(metadata=netctl.ObjectMeta(name=name, namespace=namespace), data=data)


def recording(controller):
    """Give a controller a reconciler that only notes names, and return the notes."""
    seen = []

    @controller.reconcile
    async def note(obj, ctx):
        seen.append(ctx.key.name)

    return seen
