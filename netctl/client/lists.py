"""Paged lists and watch streams, with each object left as undecoded JSON."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from netctl.api.codec import shallow
from netctl.api.kinds import Kind, read_meta
from netctl.api.model import Model
from netctl.api.selectors import Selector
from netctl.client.errors import Gone, Unreachable
from netctl.client.http.transport import Transport

T = TypeVar("T")

PAGE_SIZE = 500
JSON = "application/json"
_PARTIAL = JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1," + JSON
METADATA, _METADATA_OF_MANY = _PARTIAL.format(""), _PARTIAL.format("List")


class _ListMeta(Model):
    resource_version: str = ""
    next_page: str | None = msgspec.field(default=None, name="continue")


class Page(Model):
    """Part of a list. `first` means that any earlier pages are void."""

    kind: str = ""
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)
    items: list[msgspec.Raw] | None = None
    first: bool = False


class Found(NamedTuple):
    """The answer to a list of one name."""

    #: The object's version; empty if there is no such object.
    version: str
    list_version: str


class RawEvent(msgspec.Struct, gc=False):
    """One line of a watch."""

    type: str
    object: msgspec.Raw


def _decoder(model: type[T]) -> Callable[[bytes], T]:
    """Make a decoder that one deeply nested object cannot keep from reading the others."""
    decode = msgspec.json.Decoder(model).decode

    def decode_any_depth(data: bytes) -> T:
        try:
            return decode(data)
        except RecursionError:
            return decode(shallow(data))

    return decode_any_depth


decode_event = _decoder(RawEvent)
_decode_page = _decoder(Page)
_EVENT_HEAD = re.compile(rb'\{"type":"([A-Z]+)","object":(?=\{)')


def split_event(line: bytes) -> tuple[str, bytes]:
    """Return a watch event's type and object. This checks neither the object nor its depth."""
    if (head := _EVENT_HEAD.match(line)) and line.endswith(b"}}"):
        return head[1].decode(), line[head.end() : -1]
    event = decode_event(line)
    return event.type, bytes(event.object)


def _read_page(body: bytes) -> Page:
    page = _decode_page(body)
    # Taking any other JSON for an empty list, such as a proxy's `{}`, would empty a cache.
    if page.items is None and not (page.kind.endswith("List") or page.metadata.resource_version):
        raise Unreachable("the answer to a list is not a list: is a proxy in the way?")
    return page


def accept(kind: Kind[Any], *, many: bool = False) -> str:
    """Return the Accept header that asks for no more than the kind's model can hold."""
    if not kind.metadata_only:
        return JSON
    return _METADATA_OF_MANY if many else METADATA


def selection(labels: Selector, fields: str) -> dict[str, str]:
    """Return the query parameters for these selectors."""
    params = {"labelSelector": str(labels), "fieldSelector": fields}
    return {name: value for name, value in params.items() if value}


def watch_query(params: Mapping[str, str], since: str, seconds: int) -> dict[str, str]:
    """Return the query of a watch from the version `since`, which the server ends in `seconds`."""
    query = {**params, "watch": "true", "allowWatchBookmarks": "true"}
    return query | {"timeoutSeconds": str(seconds)} | ({"resourceVersion": since} if since else {})


async def read_pages(
    transport: Transport,
    path: str,
    kind: Kind[Any],
    params: Mapping[str, str],
    take: Callable[[Page], Awaitable[None]],
    *,
    not_older_than: str = "",
    page_size: int = PAGE_SIZE,
    retry: bool = True,
) -> str:
    """Hand each page of one snapshot to `take`, and return the version to watch from.

    The snapshot is current unless `not_older_than` is given. If it expires midway, the whole list
    comes again as a single, `first` page.
    """
    limited = {**params, "limit": str(page_size)}
    query = dict(limited)
    if not_older_than:
        # Without the match, a version with a limit would mean exactly that version.
        query |= {"resourceVersion": not_older_than, "resourceVersionMatch": "NotOlderThan"}
    media = accept(kind, many=True)

    async def fetch(query: Mapping[str, str]) -> Page:
        # A later page is always retried, so that one 429 does not cost all the pages before it.
        again = retry or "continue" in query
        try:
            body = await transport.request("GET", path, params=query, accept=media, retry=again)
        except Gone:
            if "continue" not in query:
                raise
            return await fetch(params)
        page = _read_page(body)
        page.first = "continue" not in query
        return page

    page = await fetch(query)
    while token := page.metadata.next_page:
        # The server builds the next page while the caller works through this one.
        coming = asyncio.create_task(fetch(limited | {"continue": token}))
        try:
            await asyncio.sleep(0)  # lets the request go out
            await take(page)
            page = await coming
        finally:
            coming.cancel()
            await asyncio.gather(coming, return_exceptions=True)
    await take(page)
    return page.metadata.resource_version


async def snapshot(
    transport: Transport, path: str, kind: Kind[T], params: Mapping[str, str]
) -> tuple[list[T], str]:
    """Return all the objects that `params` select now, and the version to watch from."""
    found: list[T] = []

    async def take(page: Page) -> None:
        if page.first:
            found.clear()
        found.extend(map(kind.decode, page.items or ()))

    return found, await read_pages(transport, path, kind, params, take)


async def look_up(
    transport: Transport, path: str, name: str, params: Mapping[str, str], *, retry: bool
) -> Found:
    """List the one object that `params` select, as metadata."""
    body = await transport.request(
        "GET", path, params=params, accept=_METADATA_OF_MANY, retry=retry
    )
    page = _read_page(body)
    listed = map(read_meta, page.items or ())  # an aggregated API may ignore the selector
    version = next((meta.resource_version for meta in listed if meta.name == name), "")
    return Found(version, page.metadata.resource_version)
