"""Between models and JSON values, by Kubernetes' conventions."""

from netctl.api.codec.dumping import dump
from netctl.api.codec.hints import Json, fields_of, without_none
from netctl.api.codec.loading import TOO_DEEP, DecodeError, load, shallow

__all__ = [
    "TOO_DEEP",
    "DecodeError",
    "Json",
    "dump",
    "fields_of",
    "load",
    "shallow",
    "without_none",
]
