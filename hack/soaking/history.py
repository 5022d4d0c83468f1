"""What the API server's audit log shows: who led, who wrote, and every verdict ever stored."""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

from .oracle import Json, wrong_verdict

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
    """From this time on the Lease was this user's or, if it is empty, nobody's."""

    since: str
    user: str


class History:
    """Each process signs in as a user of its own, so no replica's word is taken for who it is."""

    def __init__(self, records: list[Json]) -> None:
        leases = [record for record in records if _resource(record) == "leases"]
        #: Every attempt to write anything but the Lease, refused or not.
        self.writes = [record for record in records if _resource(record) != "leases"]
        self.verdicts = [
            record["responseObject"]
            for record in filter(_stored, self.writes)
            if "responseObject" in record
        ]
        self.terms = [Term("", "")]
        for record in sorted(filter(_stored, leases), key=_version):
            held = record["responseObject"]["spec"].get("holderIdentity")
            user = record["user"]["username"] if held else ""
            if user != self.terms[-1].user:
                self.terms.append(Term(record["requestReceivedTimestamp"], user))

    def problems(self) -> Iterator[str]:
        """Name each write that did not come from the Lease's holder, and each wrong verdict."""
        if not self.verdicts:
            yield "the audit log shows no verdict, so it proves nothing"
        for record in self.writes:
            user, at = record["user"]["username"], record["requestReceivedTimestamp"]
            term = self.terms[bisect.bisect(self.terms, at, key=lambda term: term.since) - 1]
            if term.user != user:
                yield (
                    f"{user} sent {record['verb']} {record['requestURI']} at {at}, "
                    f"though {term.user or 'nobody'} had led since {term.since}"
                )
        for written in self.verdicts:
            if problem := wrong_verdict(written):
                yield f"at version {written['metadata']['resourceVersion']}, {problem}"


def _resource(record: Json) -> str:
    return str(record.get("objectRef", {}).get("resource"))


def _stored(record: Json) -> bool:
    return record.get("responseStatus", {}).get("code") in (200, 201)


def _version(record: Json) -> int:
    return int(record["responseObject"]["metadata"]["resourceVersion"])
