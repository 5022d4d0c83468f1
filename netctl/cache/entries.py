"""What a cache keeps of an object: bytes, so that every read is a private copy."""

import functools
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import msgspec

from netctl.api.codec import DecodeError, shallow
from netctl.api.kinds import Kind, read_meta
from netctl.api.model import Key, Model, ObjectMeta, OwnerReference
from netctl.api.patch.trimming import trim

T = TypeVar("T")


class Entry(msgspec.Struct, gc=False):
    """One version of one object."""

    uid: str
    version: str
    generation: int | None
    terminating: bool
    has_finalizers: bool
    #: The packed object. With an `error`, its last good version, or empty if there was none.
    data: bytes
    error: str = ""
    controller: OwnerReference | None = None
    #: The server's whole JSON. If `data` is less, it is kept only where this program has applied.
    json: bytes = b""


class Undecodable(NamedTuple):
    """An object that exists but does not fit its model."""

    key: Key
    uid: str
    error: str
    terminating: bool


class _Names(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Named(Model):
    metadata: _Names


_decode_named = msgspec.json.Decoder(_Named).decode


def identify(raw: bytes | msgspec.Raw) -> _Names:
    """Read only the name and version of an object, however deep or malformed the rest is."""
    try:
        return _decode_named(raw).metadata
    except RecursionError:
        return _decode_named(shallow(bytes(raw))).metadata


class EntryCodec(Generic[T]):
    """Turns the server's JSON into entries, and entries into objects."""

    def __init__(self, kind: Kind[T], transform: Callable[[T], T] | None) -> None:
        self.kind = kind
        # `trim` keeps a weak reference to it, which not every callable allows.
        self.transform = functools.partial(transform) if transform else None
        #: Says whether to keep an object's JSON. The informer sets it once it knows its client.
        self.keeps_json: Callable[[bytes], object] = lambda _: False

    def decode(self, entry: Entry) -> T:
        """Build a private copy of an entry's object."""
        return self.kind.unpack(entry.data, entry.version)

    def encode(self, json: bytes) -> tuple[Key, Entry, T | None]:
        """Return the key, the entry and, if it had to be built, the object.

        An object that does not fit the model gives an entry with an `error`.
        """
        kind = self.kind
        try:
            if self.transform:
                meta, data = trim(kind, json, self.transform)
                return meta.key, _entry(meta, data), None
            meta, obj = kind.read(json)
            entry = _entry(meta, kind.pack(obj, json))
        except Exception as error:
            if isinstance(error, RecursionError) and (cut := shallow(json)) != json:
                return self.encode(cut)  # the model may not declare the part that is too deep
            return *_undecodable(json, error), None
        if entry.data is json or self.keeps_json(json):
            entry.json = json
        return Key(meta.namespace, meta.name), entry, obj


def _entry(meta: ObjectMeta, data: bytes) -> Entry:
    terminating = meta.deletion_timestamp is not None
    entry = Entry(
        meta.uid, meta.resource_version, meta.generation, terminating, bool(meta.finalizers), data
    )
    for owner in meta.owner_references:
        if owner.controller:
            entry.controller = owner
    return entry


def _undecodable(raw: bytes, error: Exception) -> tuple[Key, Entry]:
    try:
        meta = read_meta(raw)
    except (DecodeError, RecursionError):
        meta = ObjectMeta(**msgspec.structs.asdict(identify(raw)))
    entry = _entry(meta, b"")
    entry.error = str(error) if isinstance(error, DecodeError) else repr(error)
    return meta.key, entry
