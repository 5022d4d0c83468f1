"""From a ConversionReview to its response."""

import asyncio
import time
from typing import Literal

import msgspec

from netctl.admission import wire
from netctl.admission.conversion.leftovers import DEFLATED
from netctl.admission.conversion.steps import ConversionFailed
from netctl.admission.conversion.versions import VersionedKind
from netctl.admission.pacing import Pacer
from netctl.api.codec import Json
from netctl.api.kinds import read_meta
from netctl.api.model import Model
from netctl.base.errors import NetctlError
from netctl.base.logs import get_logger
from netctl.base.text import printable, quoted

log = get_logger(__name__)

# An object up to this size is converted in about 10 ms, on the event loop.
_SMALL_BYTES = 32 << 10


class _Request(Model):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: list[msgspec.Raw]


class _Review(Model):
    api_version: Literal["apiextensions.k8s.io/v1"]
    kind: Literal["ConversionReview"]
    request: _Request


class ConversionResponder:
    """Answers the ConversionReviews of one kind."""

    #: How long the API server waits. A CRD cannot change it.
    timeout = 30
    #: One review can hold a whole list.
    max_bytes = 32 << 20

    def __init__(self, versioned: VersionedKind, pacer: Pacer) -> None:
        self.path = versioned.path
        self._versioned, self._pacer = versioned, pacer
        self._thread = asyncio.Lock()

    async def answer(self, body: bytes, arrived: float, timeout: float) -> wire.Answer:
        """Convert every object, or else none."""
        try:
            review = msgspec.json.decode(body, type=_Review)
        except (ValueError, RecursionError) as error:
            raise wire.NotAReview(f"the body is no ConversionReview: {str(error)[:200]}") from None
        request, converted = review.request, list[msgspec.Raw]()
        for raw in request.objects:
            if converted:
                await self._pacer.turn(len(raw))
            try:
                converted.append(await self._convert(raw, request.desired, arrived + timeout))
            except (Exception, SystemExit) as error:
                expected = isinstance(error, NetctlError)
                # Any other exception's message could hold a secret.
                why = str(error) if expected else f"{type(error).__name__}; see the webhook's log"
                message = printable(f"cannot convert {_title(raw)} to {request.desired}: {why}")
                log.error(message, path=self.path, exc_info=None if expected else error)
                failure = {"result": {"status": "Failure", "message": message}}
                return wire.Answer(_wrapped(review, failure), "error", crashed=not expected)
        success = {"result": {"status": "Success"}, "convertedObjects": converted}
        return wire.Answer(_wrapped(review, success), "allowed")

    async def _convert(self, raw: msgspec.Raw, version: str, deadline: float) -> msgspec.Raw:
        """Convert one object. Large ones take turns in a thread, so that the loop keeps running."""

        def convert() -> msgspec.Raw:
            if time.monotonic() > deadline:
                raise ConversionFailed("the API server's time limit has passed")
            obj = self._versioned.convert(msgspec.json.decode(raw), version)
            return msgspec.Raw(msgspec.json.encode(obj))

        # A compressed annotation can make a small object a large one.
        if len(raw) <= _SMALL_BYTES and DEFLATED.encode() not in bytes(raw):
            return convert()
        async with self._thread:
            return await asyncio.to_thread(convert)


def _title(raw: msgspec.Raw) -> str:
    try:
        return quoted(str(read_meta(raw).key))
    except (NetctlError, ValueError):
        return "an object"


def _wrapped(review: _Review, response: Json) -> bytes:
    head = {"apiVersion": review.api_version, "kind": review.kind}
    return msgspec.json.encode(head | {"response": {"uid": review.request.uid, **response}})
