"""A container's log, and running a command in it. Both are streamed."""

import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from typing import Literal, NamedTuple

import msgspec

from netctl.base.errors import ConfigError, NetctlError
from netctl.client.core import ClientCore
from netctl.client.errors import OutcomeUnknown, error_from_status
from netctl.client.http.transport import query
from netctl.client.writes import write_guard

_LONGEST_LINE = 1 << 20
_STDOUT, _STDERR, _RESULT = 1, 2, 3
_STDERR_KEPT = 4096


class Output(NamedTuple):
    """A piece of what a command printed, and on which stream."""

    stream: Literal["stdout", "stderr"]
    data: bytes


class CommandFailed(NetctlError):
    """A command in a container exited with a status other than 0.

    `stderr` is the end of what it printed there. The message omits that, as it may hold secrets.
    """

    def __init__(self, message: str, exit_code: int = 1, stderr: bytes = b"") -> None:
        super().__init__(message)
        self.exit_code, self.stderr = exit_code, stderr


class PodVerbs(ClientCore):
    """`logs` and `exec`."""

    async def logs(
        self,
        pod: object,
        *,
        container: str = "",
        follow: bool = False,
        previous: bool = False,
        tail_lines: int | None = None,
        since_seconds: int | None = None,
        timestamps: bool = False,
    ) -> AsyncGenerator[str, None]:
        """Yield the lines of a container's log, each with its line break, as a file does.

        With `follow` it goes on until the container stops. A line of over a million characters
        comes in pieces. If the connection breaks, it raises `Unreachable`.
        """
        _, path = await self._subresource(pod, "log")
        flags = {"follow": follow, "previous": previous, "timestamps": timestamps}
        numbers = {"tailLines": tail_lines, "sinceSeconds": since_seconds}
        params = {name: "true" for name, on in flags.items() if on}
        params |= {name: str(value) for name, value in numbers.items() if value is not None}
        params |= {"container": container} if container else {}
        # A container may be quiet for days. TCP's keep-alive notices a peer that has died.
        silence = None if follow else self._settings.request_timeout
        decode, rest = codecs.getincrementaldecoder("utf-8")("replace").decode, ""
        async with self.transport.stream(
            path, params=params, accept="*/*", idle_timeout=silence, resumable=False
        ) as stream:
            while data := await stream.read():
                *lines, rest = (rest + decode(data)).split("\n")
                for line in lines:
                    yield line + "\n"
                if len(rest) > _LONGEST_LINE:
                    yield rest
                    rest = ""
        if rest := rest + decode(b"", True):
            yield rest

    async def exec(
        self,
        pod: object,
        command: Sequence[str],
        *,
        container: str = "",
        stdin: bytes | AsyncIterable[bytes] | None = None,
    ) -> AsyncGenerator[Output, None]:
        """Run a command in a container, with no shell, and yield its output as it comes.

        It starts when the iteration does. An exit status other than 0 raises `CommandFailed`, and
        a connection that ends before the status has come raises `OutcomeUnknown`.
        """
        from netctl.client.http import channels  # aiohttp is slow to import

        if isinstance(command, str) or not command:
            raise ConfigError('give the command as a list of words, such as ["sh", "-c", "date"]')
        if not isinstance(stdin, bytes | AsyncIterable | None):
            # Found out later, this would leave the command running with no input.
            raise ConfigError(f"stdin is bytes or an async iterable of them, not {type(stdin)}")
        if self._dry_run:
            raise ConfigError("a command has no dry run")
        target, path = await self._subresource(pod, "exec")
        params = [("command", word) for word in command] + [("stdout", "true"), ("stderr", "true")]
        params += [("container", container)] if container else []
        params += [("stdin", "true")] if stdin is not None else []
        result = stderr = b""
        messages = channels.converse(self.transport, path, query(params), stdin, write_guard.get())
        async with contextlib.aclosing(messages):
            async for channel, data in messages:
                if channel == _STDOUT:
                    yield Output("stdout", data)
                elif channel == _STDERR:
                    stderr = (stderr + data)[-_STDERR_KEPT:]
                    yield Output("stderr", data)
                elif channel == _RESULT:
                    result += data
        _check_result(result, f"the command in Pod {target.meta.key}", stderr)


def _check_result(result: bytes, what: str, stderr: bytes) -> None:
    try:
        status = msgspec.json.decode(result)
    except msgspec.DecodeError:
        raise OutcomeUnknown(f"the connection ended before {what} did") from None
    if status.get("status") == "Success":
        return
    failure = error_from_status(0, result)
    for cause in failure.causes:
        if cause.reason == "ExitCode":
            code = int(cause.message)
            raise CommandFailed(f"{what} exited with status {code}", code, stderr)
    raise failure
