"""The sidecar's controllers, and the `Host` on which they and other packages' are declared."""

from netctl.controllers.host import Host

__all__ = ["Host"]
