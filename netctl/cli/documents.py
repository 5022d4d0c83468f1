"""Reads the objects in YAML and JSON files."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from netctl.api.codec import Json
from netctl.base.errors import ConfigError


def read_objects(paths: Iterable[str]) -> list[Json]:
    """Return every object in these files."""
    objects: list[Json] = []
    for path in paths:
        try:
            objects += filter(None, yaml.safe_load_all(Path(path).read_bytes()))
        except (OSError, yaml.YAMLError) as error:
            raise ConfigError(f"cannot read {path}: {error}") from None
    return objects
