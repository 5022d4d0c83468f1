"""Compute's and GKE's operations, which report failure in different shapes."""

import re
from typing import Any

from netctl.base.text import quoted
from netctl.cloud.errors import CloudError, Failure
from netctl.cloud.gce.calls import Calls
from netctl.cloud.gce.compute import Wire
from netctl.cloud.gce.failures import classify
from netctl.cloud.provisioning import Operation

_PATH = re.compile(
    r"(?P<scope>projects/(?P<project>[-\w.:]+)"
    r"/(?:global|regions/(?P<region>[-\w]+)|locations/(?P<location>[-\w]+)))"
    r"/operations/(?P<name>[-\w]+)",
    re.ASCII,
)
_GRPC_CODES = {
    3: Failure.INVALID,
    5: Failure.NOT_FOUND,
    6: Failure.EXISTS,
    7: Failure.FORBIDDEN,
    8: Failure.QUOTA,
    9: Failure.INVALID,
    16: Failure.UNAUTHENTICATED,
}


class _Cause(Wire):
    code: str | int = 0
    message: str = ""


class _Error(_Cause):
    errors: list[_Cause] = []


class _Operation(Wire):
    name: str
    status: str = ""
    error: _Error | None = None
    http_error_status_code: int = 400

    def value(self, scope: str) -> Operation:
        return Operation(f"{scope}/operations/{self.name}", self.status == "DONE", self._failure())

    def _failure(self) -> CloudError | None:
        if self.error and self.error.errors:
            causes = self.error.errors
            kind = classify(self.http_error_status_code, (str(cause.code) for cause in causes))
            return CloudError("; ".join(f"{c.code}: {c.message}" for c in causes), kind)
        if self.error and isinstance(code := self.error.code, int) and code:
            message = self.error.message or f"the operation failed with code {code}"
            return CloudError(message, _GRPC_CODES.get(code, Failure.UNAVAILABLE))
        return None


class Operations:
    """Starts writes and polls them. `scope` is the path under which an operation will be found."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def start(self, scope: str, method: str, /, **arguments: Any) -> Operation:
        try:
            return (await self._calls.send(_Operation, method, **arguments)).value(scope)
        except CloudError as error:
            self._count(error)
            raise

    async def delete(self, scope: str, method: str, /, **arguments: Any) -> Operation | None:
        """Like `start`, but None if there is nothing to delete."""
        try:
            return await self._find(scope, method, **arguments)
        except CloudError as error:
            self._count(error)
            raise

    async def get(self, path: str) -> Operation | None:
        at = _PATH.fullmatch(path)
        if not at:
            raise CloudError(f"{quoted(path)} is not an operation's path", Failure.INVALID)
        method = "compute.globalOperations.get"
        arguments = {"project": at["project"], "operation": at["name"]}
        if at["location"]:
            method, arguments = "container.projects.locations.operations.get", {"name": path}
        elif at["region"]:
            method, arguments["region"] = "compute.regionOperations.get", at["region"]
        operation = await self._find(at["scope"], method, **arguments)
        if operation and operation.done and operation.error:
            self._count(operation.error)
        return operation

    async def _find(self, scope: str, method: str, /, **arguments: Any) -> Operation | None:
        found = await self._calls.find(_Operation, method, **arguments)
        return found.value(scope) if found else None

    def _count(self, error: CloudError) -> None:
        self._calls.write_failures.labels(error.kind.value).inc()
