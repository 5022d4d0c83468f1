"""The command line of every netctl program, spelled as Go's flags are.

Nothing heavy is imported here, so that `--help` and mistakes are answered at once.
"""

import argparse
import gc
import math
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from netctl.base.errors import ConfigError
from netctl.base.text import printable, quoted
from netctl.runtime.addresses import STATUS_ADDRESS, split_address

if TYPE_CHECKING:
    from netctl.runtime.settings import Settings

_DURATION = re.compile(r"0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+")


class Parser(argparse.ArgumentParser):
    """Raises `ConfigError` for a mistake, and lets a flag's value begin with a dash.

    `own_flags` holds the flags of the program's author, which this parser then takes as well.
    """

    def __init__(self, own_flags: argparse.ArgumentParser | None = None, **options: Any) -> None:
        if own_flags:
            options |= {"parents": [own_flags], "add_help": not own_flags.add_help}
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words: list[str] = []
        for word in sys.argv[1:] if args is None else args:
            flag = self._option_string_actions.get(words[-1]) if words else None
            dashed = word.startswith("-") and not word.startswith("--")
            if flag and flag.nargs is None and dashed and words[-1].startswith("--"):
                words[-1] += f"={word}"
            else:
                words.append(word)
        return super().parse_known_args(words, namespace)


def exit_with(program: str, command: Callable[[], int]) -> NoReturn:
    """Run a command and exit: with 2 and one line if its flags or configuration are wrong."""
    gc.set_threshold(20_000, 20, 20)  # imports and caches make many objects, and few cycles
    try:
        status = command()
    except ConfigError as error:
        print(f"{program}: {printable(str(error))}", file=sys.stderr)
        status = 2
    except argparse.ArgumentError as error:  # from adding a flag that the author has added too
        print(f"{program}: rename your flag {error.argument_name}: netctl has one", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)


def boolean(text: str) -> bool:
    """Read `--flag=false` and the like."""
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is neither true nor false")
    return text.lower() in ("1", "t", "true")


def duration(text: str) -> float:
    """Read a Go duration, such as `1m30s`, as seconds."""
    import durationpy

    if len(text) > 32 or not _DURATION.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no duration, such as 15s or 1m30s")
    try:
        return float(durationpy.from_str(text).total_seconds())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is too long a time") from None


def names(text: str) -> tuple[str, ...]:
    """Read a comma-separated list."""
    return tuple(filter(None, (name.strip() for name in text.split(","))))


def add_switch(group: "argparse._ActionsContainer", flag: str, summary: str, default: bool) -> None:
    """Add a flag that is true when given alone, and also takes `=false`."""
    options: dict[str, Any] = {"nargs": "?", "const": True, "default": default, "metavar": "BOOL"}
    group.add_argument(flag, type=boolean, help=summary, **options)


def add_manager_flags(parser: argparse.ArgumentParser, lease: str, *, local: bool = False) -> None:
    """Add the flags that `settings_from` reads. `lease` is the default name of the Lease.

    `local` is for a cluster of the program's own making: no kubeconfig, and no port by default.
    """
    add = parser.add_argument_group("the cluster").add_argument
    parser.set_defaults(kubeconfig=None)
    if not local:
        add("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, the pod's, ~/.kube/config")
    add("--watch-namespace", type=names, metavar="A,B", help="default: all namespaces")
    add("--workers", type=_count, metavar="N", help="reconciles at once, in each controller")
    add("--kube-api-qps", type=_rate, default=0, metavar="N", help="default: no limit")
    add("--kube-api-burst", type=_count, default=10, metavar="N", help="default: 10")

    group = parser.add_argument_group("leader election")
    add_switch(group, "--leader-elect", "work on one replica at a time; default: true", True)
    add_switch(group, "--sharded", "spread the keys over all replicas; default: false", False)
    add, stem = group.add_argument, "--leader-elect-"
    add(f"{stem}resource-name", default=lease, metavar="NAME", help=f"the Lease; default: {lease}")
    add(f"{stem}resource-namespace", metavar="NAME", help="default: the pod's or the context's")
    for flag, default in (("lease-duration", 15), ("renew-deadline", 10), ("retry-period", 2)):
        add(
            stem + flag, type=duration, default=default, metavar="TIME", help=f"default: {default}s"
        )

    group = parser.add_argument_group("serving and logs")
    add = group.add_argument
    for flag, usual, own in (
        ("metrics", ":8080", "0"),
        ("health-probe", ":8081", "0"),
        ("status", STATUS_ADDRESS, "0"),
        ("webhook", ":9443", "127.0.0.1:0"),
    ):
        summary = "default: %(default)s" + ("; 0 is off" if own == "0" else "")
        name, address = f"--{flag}-bind-address", own if local else usual
        add(name, type=_address, default=address, metavar="ADDRESS", help=summary)
    add("--webhook-cert-dir", type=Path, metavar="DIR", help="holds tls.crt and tls.key")
    add_switch(
        group, "--webhook-self-signed", "without that, keep a certificate in a Secret", False
    )
    add("-v", "--v", type=int, nargs="?", const=1, default=0, metavar="N", help="1 logs in detail")


def settings_from(args: argparse.Namespace) -> "Settings":
    """Turn parsed flags into a manager's settings."""
    from netctl.client.http.settings import TransportSettings
    from netctl.runtime.election.elector import ElectionSettings
    from netctl.runtime.settings import Settings

    if not args.webhook_bind_address:
        raise ConfigError("--webhook-bind-address needs a port")
    return Settings(
        kubeconfig=args.kubeconfig or None,
        namespaces=args.watch_namespace or None,
        workers=args.workers,
        transport=TransportSettings(qps=args.kube_api_qps, burst=args.kube_api_burst),
        leader_elect=args.leader_elect,
        sharded=args.sharded,
        lease_name=args.leader_elect_resource_name,
        lease_namespace=args.leader_elect_resource_namespace,
        election=ElectionSettings(
            lease_duration=args.leader_elect_lease_duration,
            renew_deadline=args.leader_elect_renew_deadline,
            retry_period=args.leader_elect_retry_period,
        ),
        metrics_address=args.metrics_bind_address,
        health_address=args.health_probe_bind_address,
        status_address=args.status_bind_address,
        webhook_address=args.webhook_bind_address,
        webhook_cert_dir=args.webhook_cert_dir,
        webhook_self_signed=args.webhook_self_signed,
    )


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 7 and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no whole number from 1 to 999999")
    return int(text)


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not math.isfinite(rate):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no number")
    return max(rate, 0)  # to Go, a negative rate means no limit


def _address(text: str) -> str | None:
    if text in ("", "0"):
        return None
    try:
        split_address(text)
    except ConfigError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text
