"""The limit on open files. Each watch holds a connection, and the usual soft limit is 1,024."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any

from netctl.base.errors import ConfigError
from netctl.cache.informer import Informer

_OTHER_FILES = 128
_ENOUGH = 1 << 20


def raise_file_limit(informers: Iterable[Informer[Any]]) -> None:
    """Raise the soft limit to the hard one, as Go does, and refuse watches that cannot fit."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return
    watches = sum(
        len(found.namespaces or [""]) if found.kind.namespaced is not False else 1
        for found in informers
    )
    needed = watches + _OTHER_FILES
    # macOS has no hard limit, yet refuses a soft one above its kernel's maximum.
    for wanted in (_ENOUGH if hard == resource.RLIM_INFINITY else hard, 2 * needed):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            soft = max(soft, wanted)
            break
    if soft < needed:
        raise ConfigError(
            f"{watches} watches need {needed} open files, and the limit is {soft}: raise it "
            "(ulimit -n), or watch the whole cluster in place of a list of namespaces"
        )
