"""What the API server's audit log shows: who held what, and who wrote."""

import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

from netctl import Json, Key
from netctl.runtime.sharding.peers import LABEL
from netctl.runtime.sharding.table import Table

_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "users": ["admin", "system:apiserver"]},
        {
            "level": "RequestResponse",
            "verbs": _WRITES,
            "resources": [
                {"group": "coordination.k8s.io", "resources": ["leases"]},
                {"group": "networking.gke.io", "resources": ["gkenetworkparamsets/status"]},
            ],
        },
        {"level": "Metadata", "verbs": _WRITES},
    ],
}


class Term(NamedTuple):
    """The election's Lease from this time on: its holder and, if that is a group, its table."""

    since: str
    holder: str
    table: Table | None = None

    def holder_of(self, key: Key | None) -> str:
        """Return the identity that may write for a key or, given None, for the leader."""
        if self.table is None:
            return self.holder
        return self.table.holder(key) if key else self.table.leader


class History:
    """Each process signs in as a user of its own, so no replica's word is taken for who it is."""

    def __init__(self, records: list[Json]) -> None:
        #: Every attempt to write anything but a Lease, refused or not.
        self.writes = [record for record in records if _resource(record) != "leases"]
        #: What those writes stored, where the policy records it.
        self.stored = [record["responseObject"] for record in filter(_stored, self.writes)]
        self.terms = [Term("", "")]
        self._users: dict[str, str] = {}
        leases = [r for r in records if _resource(r) == "leases" and r["verb"] != "delete"]
        # Each write names the version before it, so those that succeed arrive in order.
        for record in sorted(filter(_stored, leases), key=_time):
            lease = record["responseObject"]
            holder, table = lease["spec"].get("holderIdentity", ""), Table.from_lease(lease)
            if holder and not table:
                self._users[holder] = record["user"]["username"]
            is_own = LABEL in lease["metadata"].get("labels", {})
            if not is_own and (holder, table) != self.terms[-1][1:]:
                self.terms.append(Term(_time(record), holder, table))

    def stray_writes(self, key_of: Callable[[Json], Key | None] = lambda _: None) -> Iterator[str]:
        """Name each write that did not come from its key's holder or, with no key, the leader."""
        for record in self.writes:
            user, at = record["user"]["username"], _time(record)
            term = self.terms[bisect.bisect(self.terms, at, key=lambda term: term.since) - 1]
            holder = self._users.get(term.holder_of(key_of(record)), "nobody")
            if holder != user:
                yield (
                    f"{user} sent {record['verb']} {record['requestURI']} at {at}, "
                    f"though {holder} had held that since {term.since} or earlier"
                )


def _resource(record: Json) -> str:
    return str(record.get("objectRef", {}).get("resource"))


def _stored(record: Json) -> bool:
    return record.get("responseStatus", {}).get("code") in (200, 201) and "responseObject" in record


def _time(record: Json) -> str:
    return str(record["requestReceivedTimestamp"])
