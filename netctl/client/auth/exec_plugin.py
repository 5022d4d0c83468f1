"""Running a kubeconfig's credential plugin."""

import asyncio
import os
import signal
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import msgspec

from netctl.base import logs
from netctl.base.clock import Clock
from netctl.base.deadline import Deadline
from netctl.base.text import printable, quoted
from netctl.client.auth.identity import ExecPlugin
from netctl.client.errors import CredentialError

_OUTPUT_LIMIT = 1 << 20
_STDERR_SHOWN = 2000
_STDERR_ECHOED = 16 << 10
_STDERR_WAIT = 2


class Issued(msgspec.Struct, rename="camel"):
    """What a plugin gave: a token, a client certificate, or both."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def __repr__(self) -> str:
        return "Issued(...)"


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


class _Output(asyncio.SubprocessProtocol):
    """Keeps stdout's start and stderr's end. It also shows stderr, where a login prompt comes."""

    def __init__(self, name: str) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.exited = asyncio.Event()
        self.stdout_closed = asyncio.Event()
        self.stderr_closed = asyncio.Event()
        self._name, self._shown = name, 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.stdout += data[: _OUTPUT_LIMIT - len(self.stdout)]
            return
        self.stderr = (self.stderr + data)[-_STDERR_SHOWN:]
        if self._shown < _STDERR_ECHOED:
            text = data[: _STDERR_ECHOED - self._shown].decode(errors="replace")
            self._shown += len(data)
            logs.show_output(self._name, text)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.stdout_closed.set()
        elif fd == 2:
            self.stderr_closed.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run_plugin(plugin: ExecPlugin, timeout: float, clock: Clock) -> Issued:
    """Run the plugin once, or raise CredentialError. A timeout or cancellation kills it."""
    name = f"the credential plugin {quoted(plugin.command)}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise CredentialError(f"{name} has interactiveMode Always, but there is no terminal")
    spec = {"interactive": interactive} | ({"cluster": plugin.cluster} if plugin.cluster else {})
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = {**os.environ, **plugin.env, "KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()}
    output = _Output(name)
    try:
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: output,
            plugin.command,
            *plugin.args,
            env=env,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            # Its own session lets us kill its children too, but would cost it the terminal.
            start_new_session=not interactive,
        )
    except (OSError, ValueError) as error:
        why = f"{getattr(error, 'strerror', error)}. {' '.join(plugin.install_hint.split())}"
        raise CredentialError(f"cannot run {name}: {printable(why.strip())}") from None

    try:
        async with Deadline(clock, timeout):
            await output.stdout_closed.wait()
            await output.exited.wait()
        if status := process.get_returncode():
            raise ValueError(f"exited with status {status}")
        return _parse(output.stdout, plugin.api_version)
    except (TimeoutError, ValueError) as error:
        what = f"was killed after {timeout:g} s" if isinstance(error, TimeoutError) else error
        if output.exited.is_set():
            # Its last words can trail its exit. A child of its own may keep the pipe open for good.
            with suppress(TimeoutError):
                await asyncio.wait_for(output.stderr_closed.wait(), _STDERR_WAIT)
        said = printable(" ".join(output.stderr.decode(errors="replace").split()))
        raise CredentialError(f"{name} {what}" + (f": {said}" if said else "")) from None
    finally:
        if not (output.exited.is_set() and output.stdout_closed.is_set()):
            with suppress(ProcessLookupError, PermissionError):
                if interactive:
                    process.kill()
                else:
                    os.killpg(process.get_pid(), signal.SIGKILL)
        try:
            await output.exited.wait()
        finally:
            process.close()


def _parse(stdout: bytearray, api_version: str) -> Issued:
    try:
        reply = msgspec.json.decode(stdout, type=_Reply)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"printed no valid ExecCredential ({error})") from None
    issued = reply.status
    if reply.api_version != api_version:
        raise ValueError(f"answered in {quoted(reply.api_version)}, not {api_version}")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise ValueError("gave only one of a client certificate and its key")
    if not issued.token and not issued.client_key_data:
        raise ValueError("gave neither a token nor a client certificate")
    return issued
