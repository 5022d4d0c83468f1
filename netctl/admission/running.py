"""One run of a manager's webhooks: the certificate, the server, and the check of their rules."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

from netctl.admission.certificates.serving import CertificateFiles, ServingCertificate
from netctl.admission.conversion.responses import ConversionResponder
from netctl.admission.pacing import Pacer
from netctl.admission.reads import Reads
from netctl.admission.registration import Registration
from netctl.admission.responses import AdmissionResponder
from netctl.admission.server import Responder, serving
from netctl.api.kinds import Kind
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.base.text import describe
from netctl.runtime.manager import Manager
from netctl.runtime.settings import Settings

log = get_logger(__name__)

#: How often the plural of a kind that is not installed is looked for again.
PLURAL_CHECK_SECONDS = 30.0
_DISCOVERY_SECONDS = 5


class _CertificateSource(Protocol):
    async def start(self) -> None: ...

    async def run(self) -> None: ...


@contextlib.asynccontextmanager
async def running(
    manager: Manager,
    settings: Settings,
    registration: Registration,
    reads: Reads,
    report: Callable[[str], None],
) -> AsyncIterator[None]:
    """Serve for the length of a block. A fault found after the start is passed to `report`."""
    certificate, pacer = ServingCertificate(manager.metrics), Pacer()
    source = _certificate_source(manager, settings, registration, certificate)
    unchecked = await _check_plurals(manager, {hook.kind for hook in registration.hooks})
    await source.start()
    responders: list[Responder] = [AdmissionResponder(h, reads, pacer) for h in registration.hooks]
    responders += (ConversionResponder(kind, pacer) for kind in registration.versioned)

    async def check_remaining_plurals() -> None:
        kinds = unchecked
        while kinds:
            await manager.program.clock.sleep(PLURAL_CHECK_SECONDS)
            kinds = await _check_plurals(manager, kinds)

    async def supervise(work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            expected = isinstance(error, NetctlError)
            log.error(describe(error), exc_info=None if expected else error)
            report(describe(error) if expected else f"{type(error).__name__}; see the log")

    tasks = [asyncio.create_task(supervise(work)) for work in (source.run, check_remaining_plurals)]
    try:
        address = settings.webhook_address
        async with serving(responders, address, certificate.context, pacer, manager.metrics):
            yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _certificate_source(
    manager: Manager, settings: Settings, registration: Registration, target: ServingCertificate
) -> _CertificateSource:
    if settings.webhook_cert_dir is not None:
        return CertificateFiles(Path(settings.webhook_cert_dir), target, manager.program.clock)
    if not settings.webhook_self_signed:
        raise ConfigError(
            "webhooks need --webhook-cert-dir, a folder with tls.crt and tls.key, "
            "or --webhook-self-signed"
        )
    from netctl.admission.certificates.selfsigned import SelfSigned

    return SelfSigned(registration, manager.client, target, manager.program.clock)


async def _check_plurals(manager: Manager, kinds: Iterable[Kind[Any]]) -> set[Kind[Any]]:
    """Raise if a hook is registered under a wrong plural. Return the kinds that cannot be checked.

    The API server accepts a rule for a resource that does not exist, and never calls that hook.
    """
    unchecked = set(kinds)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DISCOVERY_SECONDS):
            for kind in list(unchecked):
                try:
                    served = await manager.client.discovery.resolve(kind, retry=False)
                except NetctlError:
                    continue
                if served.plural != kind.plural:
                    raise ConfigError(
                        f"the hook on {kind.name} is registered for {kind.plural}, so it would "
                        f'never be called: declare the kind with plural="{served.plural}", and '
                        "apply the manifests again"
                    )
                unchecked.remove(kind)
    return unchecked
