"""The AdmissionReview as it travels, and the limits on one."""

from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec

from netctl.api.codec import Json
from netctl.api.model import Model
from netctl.base.errors import NetctlError

MAX_BYTES = 8 << 20
MAX_DEPTH = 200
MAX_VALUES = 1_000_000

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]

Result = Literal["allowed", "refused", "error"]

_NULL = msgspec.Raw(b"null")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class NotAReview(NetctlError):
    """The body is no review, or is past a limit."""


class Answer(NamedTuple):
    """The body of a response, and what the metrics record about it."""

    body: bytes
    result: Result
    #: Whether the author's function raised an unexpected exception.
    crashed: bool = False


class User(Model):
    """Who made the request."""

    username: str = ""
    uid: str = ""
    groups: list[str] = []
    extra: dict[str, list[str] | None] = {}


class KindName(Model):
    """A kind, as a request names it."""

    group: str = ""
    version: str = ""
    kind: str = ""


class Request(Model):
    """What the API server asks. The objects stay undecoded until a hook wants them."""

    uid: str
    operation: Operation
    kind: KindName | None = None
    name: str | None = None
    namespace: str | None = None
    user_info: User | None = None
    dry_run: bool | None = None
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL


class Envelope(Model):
    """A request, with the version in which it must be answered."""

    api_version: Literal["admission.k8s.io/v1", "admission.k8s.io/v1beta1"]
    kind: Literal["AdmissionReview"]
    request: Request

    def answer(self, response: Json) -> bytes:
        """Wrap a response to this request."""
        whole = {"uid": self.request.uid, **response}
        return _encode({"apiVersion": self.api_version, "kind": self.kind, "response": whole})


_decode = msgspec.json.Decoder(Envelope).decode
_encode = msgspec.json.Encoder().encode


def parse(body: bytes) -> Envelope:
    """Read a body, or raise `NotAReview`. What passes is shallow enough to walk by recursion."""
    too_deep = f"the body is nested more than {MAX_DEPTH} levels deep"
    try:
        envelope = _decode(body)
    except RecursionError:
        raise NotAReview(too_deep) from None
    except ValueError as error:
        raise NotAReview(f"the body is no AdmissionReview: {str(error)[:200]}") from None
    if len(body) > MAX_VALUES or body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        structure = _structure(body)
        # Each value but the outermost follows an opening bracket or a comma.
        if len(structure) - structure.count(b"]") - structure.count(b"}") > MAX_VALUES:
            raise NotAReview(f"the body holds more than {MAX_VALUES} values")
        if max(accumulate(memoryview(structure.translate(_STEPS, b",")).cast("b"))) > MAX_DEPTH:
            raise NotAReview(too_deep)
    return envelope


def _structure(body: bytes) -> bytes:
    """Return the brackets and commas of valid JSON that lie outside its strings."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    return b"".join(marks.replace(b'""', b"").split(b'"')[::2])
