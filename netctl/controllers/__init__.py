"""The sidecar's controllers. Each is a `setup(host)` function, as another package's would be."""

from netctl.controllers.host import Host

__all__ = ["Host"]
