"""Validators, mutators and conversions, and the pieces that rules are written with."""

from netctl.admission.conversion.migration import MigrationFailed, migrate_storage
from netctl.admission.lookup import KnownObjects, Lookup, LookupFailed, LookupSkipped
from netctl.admission.review import Refused, Review
from netctl.admission.webhooks import Webhooks
from netctl.api.validation.fields import MAX_ITEMS, Field, comparable
from netctl.api.validation.findings import Finding, Findings, Reason
from netctl.api.validation.schema import check_fields, decode

__all__ = [
    "MAX_ITEMS",
    "Field",
    "Finding",
    "Findings",
    "KnownObjects",
    "Lookup",
    "LookupFailed",
    "LookupSkipped",
    "MigrationFailed",
    "Reason",
    "Refused",
    "Review",
    "Webhooks",
    "check_fields",
    "comparable",
    "decode",
    "migrate_storage",
]
