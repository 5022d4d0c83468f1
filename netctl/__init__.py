"""Write Kubernetes controllers in Python. This module lists the whole public API.

Names load on first use, so that `import netctl` and the pytest plugin cost next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from msgspec import Meta, field

    from netctl.admission import Refused, Review, Webhooks
    from netctl.api.codec import DecodeError, Json
    from netctl.api.conditions import Condition, Status, set_condition
    from netctl.api.kinds import Kind, kind, meta
    from netctl.api.model import Column, Crd, Key, Model, ObjectMeta, OwnerReference, Resource, rule
    from netctl.api.names import is_dns_label, is_dns_subdomain, is_label_key, is_label_value
    from netctl.api.selectors import Selector
    from netctl.base.clock import Clock
    from netctl.base.errors import ConfigError, NetctlError
    from netctl.base.logs import get_logger
    from netctl.base.metrics import Registry
    from netctl.base.text import quoted
    from netctl.cache.changes import (
        Change,
        Filter,
        annotations_changed,
        changed,
        fields_changed,
        generation_changed,
        labels_changed,
    )
    from netctl.cache.health import InformerSettings
    from netctl.cache.informer import Informer
    from netctl.cache.lister import Lister, NotSynced
    from netctl.cache.subscription import Subscription
    from netctl.client.client import Client
    from netctl.client.config import Config, load_config
    from netctl.client.core import Ref
    from netctl.client.discovery import KindNotServed
    from netctl.client.errors import (
        AlreadyExists,
        ApiError,
        Conflict,
        Forbidden,
        Gone,
        Invalid,
        NotFound,
        OutcomeUnknown,
        ServerTimeout,
        TooManyRequests,
        Unauthorized,
        Unreachable,
    )
    from netctl.client.http.settings import TransportSettings
    from netctl.runtime.controller.context import Context, Result, TerminalError
    from netctl.runtime.controller.declaration import Controller
    from netctl.runtime.election.elector import ElectionSettings, LeaderElector, LeadershipLost
    from netctl.runtime.manager import Manager
    from netctl.runtime.program import Shared
    from netctl.runtime.settings import Settings
    from netctl.workqueue.limiters import (
        Bucket,
        Capped,
        Exponential,
        FastThenSlow,
        MaxOf,
        RateLimiter,
    )
    from netctl.workqueue.queue import ShutDown, WorkQueue

__all__ = [  # noqa: RUF022 - grouped by subject
    # Models
    "Resource", "Model", "ObjectMeta", "OwnerReference", "Key", "Status", "Condition", "Json",
    "field", "Meta", "rule", "Crd", "Column", "Kind", "kind", "meta", "set_condition", "Selector",
    "is_dns_label", "is_dns_subdomain", "is_label_key", "is_label_value",
    # Controllers
    "Manager", "Settings", "Controller", "Context", "Result", "TerminalError", "Shared",
    "Change", "Filter", "changed", "fields_changed", "generation_changed", "labels_changed",
    "annotations_changed",
    # Admission; netctl.admission has more, for rules on plain JSON
    "Webhooks", "Review", "Refused",
    # The parts, each of which works alone
    "Client", "Ref", "Config", "load_config", "TransportSettings",
    "Informer", "InformerSettings", "Lister", "Subscription",
    "WorkQueue", "ShutDown", "RateLimiter", "Exponential", "FastThenSlow", "Bucket", "MaxOf",
    "Capped", "LeaderElector", "ElectionSettings", "Registry", "Clock", "get_logger", "quoted",
    # Errors
    "NetctlError", "ConfigError", "DecodeError", "KindNotServed", "NotSynced", "LeadershipLost",
    "Unreachable", "OutcomeUnknown", "ApiError", "NotFound", "AlreadyExists", "Conflict",
    "Invalid", "Forbidden", "Unauthorized", "Gone", "TooManyRequests", "ServerTimeout",
]  # fmt: skip

# Searched in this order, lightest first, so that a name loads little that it does not need.
_MODULES = (
    "base.errors", "base.text", "base.clock", "api.names", "api.model", "api.codec",
    "api.conditions", "api.kinds", "api.selectors", "workqueue.limiters", "workqueue.queue",
    "client.errors", "client.http.settings", "client.config", "base.logs", "client.discovery",
    "client.core", "client.client", "cache.changes", "cache.informer", "runtime.election.elector",
    "runtime.settings",
    "runtime.controller.context", "runtime.manager", "admission",
)  # fmt: skip

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if name in (names := vars(import_module(f"netctl.{module}"))):
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'netctl' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
