"""What a control plane's methods raise."""

from netctl.base.errors import NetctlError


class RequestFailed(NetctlError):
    """The API server refused a set-up request. `status` is the HTTP status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class KubectlFailed(NetctlError):
    """kubectl exited with an error. The message is what it printed."""
