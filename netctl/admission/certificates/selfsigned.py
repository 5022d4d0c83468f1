"""Keeps a self-signed certificate in a Secret, and its CA in the objects that must trust it.

Every replica does this, leader or not. Each write is conditional on what was read, so of replicas
that race, one wins and the others take up what it wrote.
"""

import asyncio
import base64
import copy
import itertools
from datetime import UTC, datetime

from netctl.admission.certificates.rotation import Pair, next_contents, read_pair
from netctl.admission.certificates.serving import ServingCertificate
from netctl.admission.registration import SECRET, Registration
from netctl.api.codec import Json
from netctl.base.backoff import Backoff
from netctl.base.clock import Clock
from netctl.base.errors import ConfigError, NetctlError
from netctl.base.logs import get_logger
from netctl.cache.informer import Informer
from netctl.client.client import Client
from netctl.client.core import Ref
from netctl.client.errors import Conflict, Forbidden

log = get_logger(__name__)

#: How long each step of a rotation is given to reach every replica and API server.
SETTLE_SECONDS = 600.0
_CHECK_SECONDS = 60.0
_RETRIES = Backoff(0.1, 10, jitter=1)


def _now() -> datetime:
    return datetime.now(UTC)


class SelfSigned:
    """Serves the certificate in the program's Secret, and makes and renews it."""

    def __init__(
        self, registration: Registration, client: Client, serving: ServingCertificate, clock: Clock
    ) -> None:
        self._registration, self._client = registration, client
        self._serving, self._clock = serving, clock
        self._pair: Pair | None = None
        #: The Secret's contents, and since when this replica has seen them trusted everywhere.
        self._in_force: tuple[dict[str, bytes], float] | None = None

    async def start(self) -> None:
        """Return once there is a certificate to serve. Passing failures are waited out."""
        for failures in itertools.count():
            try:
                return await self._sync()
            except Forbidden as error:
                advice = "apply the RBAC that `manifests --image` prints"
                raise ConfigError(f"--webhook-self-signed: {error}; {advice}") from None
            except NetctlError as error:
                if self._pair:
                    # `run` fills in the rest. That may take this server, if it has a hook on CRDs.
                    break
                await self._back_off(error, failures)
        return None

    async def run(self) -> None:
        """Keep all up to date until cancelled: after each change, and once a minute."""
        changed = asyncio.Event()

        async def wake(_: object) -> None:
            changed.set()

        registration = self._registration
        async with asyncio.TaskGroup() as tasks:
            for kind, name in [(SECRET, registration.secret), *registration.trusting]:
                informer = Informer(
                    kind, namespaces=[registration.namespace], fields={"metadata.name": name}
                )
                informer.subscribe(wake)
                tasks.create_task(informer.run(self._client))
            failures = 0
            while True:
                changed.clear()
                try:
                    await self._sync()
                except NetctlError as error:
                    await self._back_off(error, failures)
                    failures += 1
                    continue
                failures = 0
                timer = self._clock.call_later(min(_CHECK_SECONDS, SETTLE_SECONDS), changed.set)
                try:
                    await changed.wait()
                finally:
                    timer.cancel()

    async def _back_off(self, error: NetctlError, failures: int) -> None:
        if not isinstance(error, Conflict):
            log.error("cannot keep the webhook certificate up to date", error=str(error))
        await self._clock.sleep(_RETRIES.delay(failures))

    async def _sync(self) -> None:
        # These are read before the Secret. A replica that then stalls cannot overwrite a newer
        # bundle with an older one, as the object will have changed since it was read.
        trusting = self._registration.trusting
        found = [(kind, await self._client.find(kind, name)) for kind, name in trusting]
        secret = await self._secret()
        data = {key: base64.b64decode(text) for key, text in (secret.get("data") or {}).items()}
        bundle = _text(data.get("ca.crt", b""))
        if any(obj and self._bundle_patch(obj, bundle) for _, obj in found):
            self._in_force = None
        data = await self._rotate(secret, data)
        self._pair = read_pair(data, "tls", self._registration.host, _now())
        assert self._pair
        self._serving.use(self._pair.cert, self._pair.key)
        for kind, obj in found:
            if obj and (patch := self._bundle_patch(obj, _text(data["ca.crt"]))):
                await self._client.patch(Ref(kind, obj["metadata"]["name"]), patch)
                log.info("filled in the caBundle", kind=kind.name, name=obj["metadata"]["name"])
        if not self._in_force or self._in_force[0] != data:
            self._in_force = data, self._clock.now()

    async def _secret(self) -> Json:
        registration = self._registration
        secret = await self._client.find(SECRET, registration.secret, registration.namespace)
        # Unlike a create, an apply names its object, so RBAC can limit it to this one.
        return secret or await self._client.apply(registration.empty_secret())

    async def _rotate(self, secret: Json, data: dict[str, bytes]) -> dict[str, bytes]:
        now, host = _now(), self._registration.host
        known, since = self._in_force or (None, 0.0)
        wanted = next_contents(
            data,
            host,
            now,
            settled=known == data and self._clock.now() - since >= SETTLE_SECONDS,
            serving=self._pair,
            # The loopback names are for `kubectl port-forward`, and for a program run by hand.
            issue=lambda: Pair.issue([host, "localhost", "127.0.0.1"], now),
        )
        if wanted != data:
            texts = dict.fromkeys(data) | {key: _text(value) for key, value in wanted.items()}
            ref = Ref(SECRET, self._registration.secret, self._registration.namespace)
            await self._client.patch(ref, _unless_changed(secret) | {"data": texts})
            log.info("stored the webhook certificate", secret=ref.name, keys=sorted(wanted))
        return wanted

    def _bundle_patch(self, obj: Json, bundle: str) -> Json | None:
        """Return the merge patch that makes a configuration or a CRD trust `bundle`, if needed."""
        if "spec" in obj:
            conversion = copy.deepcopy(obj["spec"].get("conversion", {}))
            entries = [conversion["webhook"]] if "webhook" in conversion else []
            patch: Json = {"spec": {"conversion": conversion}}
        else:
            entries = copy.deepcopy(obj.get("webhooks", []))
            patch = {"webhooks": entries}
        own, needed = self._registration.service, False
        for config in (entry["clientConfig"] for entry in entries):
            # An entry that leads to another Service belongs to an installation somewhere else.
            is_own = own.items() <= config.get("service", own).items()
            if is_own and config.get("caBundle") != bundle:
                config["caBundle"], needed = bundle, True
        return _unless_changed(obj) | patch if needed else None


def _unless_changed(obj: Json) -> Json:
    return {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"]}}


def _text(value: bytes) -> str:
    return base64.b64encode(value).decode()
