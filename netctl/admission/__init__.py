"""Admission webhooks: validators and mutators, and the pieces that their rules are written with."""

from netctl.admission.decoding import decode
from netctl.admission.lookup import KnownObjects, Lookup, LookupFailed, LookupSkipped
from netctl.admission.review import Refused, Review
from netctl.admission.webhooks import Webhooks
from netctl.api.validation.fields import MAX_ITEMS, Field, FieldError, Findings, Reason, comparable

__all__ = [
    "MAX_ITEMS",
    "Field",
    "FieldError",
    "Findings",
    "KnownObjects",
    "Lookup",
    "LookupFailed",
    "LookupSkipped",
    "Reason",
    "Refused",
    "Review",
    "Webhooks",
    "comparable",
    "decode",
]
