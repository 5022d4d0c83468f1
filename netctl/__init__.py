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
    from netctl.api.crd import Column, Crd, Scale, keyed_by, rule
    from netctl.api.kinds import Kind, kind, meta
    from netctl.api.model import Key, Model, ObjectMeta, OwnerReference, Resource
    from netctl.api.names import is_dns_label, is_dns_subdomain, is_label_key, is_label_value
    from netctl.api.quantity import Quantity
    from netctl.api.selectors import Selector
    from netctl.api.validation.findings import Finding
    from netctl.base.backoff import Backoff
    from netctl.base.clock import Clock
    from netctl.base.errors import ConfigError, NetctlError
    from netctl.base.logs import configure_logging, get_logger, log_fields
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
    from netctl.cache.delivery import Subscription
    from netctl.cache.informer import Informer
    from netctl.cache.lister import Lister, NotSynced
    from netctl.cache.settings import InformerSettings
    from netctl.client.client import Client
    from netctl.client.config import Config, load_config
    from netctl.client.core import Ref
    from netctl.client.discovery import KindNotServed
    from netctl.client.errors import (
        AlreadyExists,
        ApiError,
        Conflict,
        CredentialError,
        Forbidden,
        Gone,
        Invalid,
        NotFound,
        OutcomeUnknown,
        ResourceVersionTooLarge,
        ServerTimeout,
        TooManyRequests,
        Unauthorized,
        Unreachable,
    )
    from netctl.client.http.settings import TransportSettings
    from netctl.client.subresources import CommandFailed, Output, Replicas, Token
    from netctl.client.waits import WaitTimeout
    from netctl.runtime.controller.context import Context, DaemonContext, Result, TerminalError
    from netctl.runtime.controller.declaration import Controller
    from netctl.runtime.election.elector import ElectionSettings, LeaderElector, LeadershipLost
    from netctl.runtime.manager import Manager
    from netctl.runtime.program import Shared
    from netctl.runtime.settings import Settings
    from netctl.runtime.status.report import Report
    from netctl.workqueue.limiters import (
        Bucket,
        Capped,
        Exponential,
        FastThenSlow,
        MaxOf,
        RateLimiter,
    )
    from netctl.workqueue.queue import ShutDown, WorkQueue

__all__ = [
    "AlreadyExists", "ApiError", "Backoff", "Bucket", "Capped", "Change", "Client", "Clock",
    "Column", "CommandFailed", "Condition", "Config", "ConfigError", "Conflict", "Context",
    "Controller", "Crd", "CredentialError", "DaemonContext", "DecodeError", "ElectionSettings",
    "Exponential", "FastThenSlow", "Filter", "Finding", "Forbidden", "Gone", "Informer",
    "InformerSettings", "Invalid", "Json", "Key", "Kind", "KindNotServed", "LeaderElector",
    "LeadershipLost", "Lister", "Manager", "MaxOf", "Meta", "Model", "NetctlError", "NotFound",
    "NotSynced", "ObjectMeta", "OutcomeUnknown", "Output", "OwnerReference", "Quantity",
    "RateLimiter", "Ref", "Refused", "Registry", "Replicas", "Report", "Resource",
    "ResourceVersionTooLarge", "Result", "Review", "Scale", "Selector", "ServerTimeout", "Settings",
    "Shared", "ShutDown", "Status", "Subscription", "TerminalError", "Token", "TooManyRequests",
    "TransportSettings", "Unauthorized", "Unreachable", "WaitTimeout", "Webhooks", "WorkQueue",
    "annotations_changed", "changed", "configure_logging", "field", "fields_changed",
    "generation_changed", "get_logger", "is_dns_label", "is_dns_subdomain", "is_label_key",
    "is_label_value", "keyed_by", "kind", "labels_changed", "load_config", "log_fields", "meta",
    "quoted", "rule", "set_condition",
]  # fmt: skip

# The same imports again, for run time. A test keeps the three lists equal.
_NAMES_BY_MODULE = {
    "msgspec": "Meta field",
    "netctl.admission": "Refused Review Webhooks",
    "netctl.api.codec": "DecodeError Json",
    "netctl.api.conditions": "Condition Status set_condition",
    "netctl.api.crd": "Column Crd Scale keyed_by rule",
    "netctl.api.kinds": "Kind kind meta",
    "netctl.api.model": "Key Model ObjectMeta OwnerReference Resource",
    "netctl.api.names": "is_dns_label is_dns_subdomain is_label_key is_label_value",
    "netctl.api.quantity": "Quantity",
    "netctl.api.selectors": "Selector",
    "netctl.api.validation.findings": "Finding",
    "netctl.base.backoff": "Backoff",
    "netctl.base.clock": "Clock",
    "netctl.base.errors": "ConfigError NetctlError",
    "netctl.base.logs": "configure_logging get_logger log_fields",
    "netctl.base.metrics": "Registry",
    "netctl.base.text": "quoted",
    "netctl.cache.changes": "Change Filter annotations_changed changed fields_changed "
    "generation_changed labels_changed",
    "netctl.cache.delivery": "Subscription",
    "netctl.cache.informer": "Informer",
    "netctl.cache.lister": "Lister NotSynced",
    "netctl.cache.settings": "InformerSettings",
    "netctl.client.client": "Client",
    "netctl.client.config": "Config load_config",
    "netctl.client.core": "Ref",
    "netctl.client.discovery": "KindNotServed",
    "netctl.client.errors": "AlreadyExists ApiError Conflict CredentialError Forbidden Gone "
    "Invalid NotFound OutcomeUnknown ResourceVersionTooLarge "
    "ServerTimeout TooManyRequests Unauthorized Unreachable",
    "netctl.client.http.settings": "TransportSettings",
    "netctl.client.subresources": "CommandFailed Output Replicas Token",
    "netctl.client.waits": "WaitTimeout",
    "netctl.runtime.controller.context": "Context DaemonContext Result TerminalError",
    "netctl.runtime.controller.declaration": "Controller",
    "netctl.runtime.election.elector": "ElectionSettings LeaderElector LeadershipLost",
    "netctl.runtime.manager": "Manager",
    "netctl.runtime.program": "Shared",
    "netctl.runtime.settings": "Settings",
    "netctl.runtime.status.report": "Report",
    "netctl.workqueue.limiters": "Bucket Capped Exponential FastThenSlow MaxOf RateLimiter",
    "netctl.workqueue.queue": "ShutDown WorkQueue",
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(module), name))
        raise AttributeError(f"module 'netctl' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
