"""gce.conf, as the cloud-controller-manager reads it."""

import os
import re
from dataclasses import dataclass, field, fields
from typing import Any

from netctl.base.errors import ConfigError
from netctl.base.text import printable, quoted
from netctl.cloud import gcfg
from netctl.cloud.names import is_name, is_project, last_part

SIZE_LIMIT = 1 << 20

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_URL = re.compile(r"https?://(?:[-\w.]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?(?:/[!-~]*)?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class GceConfig:
    """The `[global]` keys. Where the cluster lives is asked of the metadata server if left empty.

    `metadata_host` is not a key. It is that server's `host:port`, by default `GCE_METADATA_HOST`
    or else Google's.
    """

    project_id: str = ""
    network_project_id: str = ""
    local_zone: str = ""
    network_name: str = ""
    subnetwork_name: str = ""
    token_url: str = ""
    token_body: str = field(default="", repr=False)
    api_endpoint: str = ""
    container_api_endpoint: str = ""
    regional: bool = False
    multizone: bool = False
    stack_type: str = ""
    secondary_range_name: str = ""
    node_instance_prefix: str = ""
    node_tags: tuple[str, ...] = ()
    alpha_features: tuple[str, ...] = ()
    metadata_host: str = ""


_DEFAULTS = {
    f.name.replace("_", "-"): f.default for f in fields(GceConfig) if f.name != "metadata_host"
}


def load_gce_config(path: str | os.PathLike[str]) -> GceConfig:
    """Read a gce.conf, or raise a `ConfigError` that names the file, the line and the cause."""
    shown = f"cloud config {printable(os.fspath(path))}"
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(SIZE_LIMIT + 1)
        if len(text) > SIZE_LIMIT:
            raise ConfigError(f"{shown}: larger than the limit of 1 MiB")
        return _config(text)
    except OSError as error:
        raise ConfigError(f"{shown}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{shown}: not UTF-8 text; save it as UTF-8") from None
    except gcfg.GcfgError as error:
        raise ConfigError(f"{shown}, {error}") from None


def _config(text: str) -> GceConfig:
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for line, section, key, value in gcfg.parse(text):
        if section != "global" or key not in _DEFAULTS:
            continue
        lines[key] = line
        if isinstance(_DEFAULTS[key], tuple):
            if value is None:
                values[key] = []
            else:
                values.setdefault(key, []).append(value)
        elif isinstance(_DEFAULTS[key], bool):
            values[key] = True if value is None else _BOOLEANS.get(value.lower())
            if values[key] is None:
                raise gcfg.GcfgError(line, f"{key} must be true or false")
        elif value is None:
            raise gcfg.GcfgError(line, f"{key} needs a value")
        else:
            values[key] = value
    for key, value in values.items():
        if isinstance(value, list):
            values[key] = tuple(value)
        elif value and (fault := _fault(key, value)):
            raise gcfg.GcfgError(lines[key], f"{key} {fault}")
    return GceConfig(**{key.replace("-", "_"): value for key, value in values.items()})


def _fault(key: str, value: str) -> str | None:
    """Catch at start-up the values with which no call could ever succeed."""
    match key:
        case "project-id" | "network-project-id" if not is_project(value):
            return f"{quoted(value)} is not a project id or number"
        case "local-zone" if not is_name(value) or "-" not in value:
            return f"{quoted(value)} is not a zone such as us-central1-b"
        case "network-name" | "subnetwork-name" if not is_name(last_part(value)):
            return f"{quoted(value)} is neither a name nor a URL that ends in one"
        case "token-url" if value == "nil":
            return None
        case "token-url" | "api-endpoint" | "container-api-endpoint" if not _URL.fullmatch(value):
            return "is not an http or https URL"
    return None
