"""Run replicas through churn and faults, and check all that they did."""

import argparse
import sys
from contextlib import ExitStack

from .sharded import ShardedSoak
from .sidecar import SidecarSoak

_SOAKS = {"sidecar": SidecarSoak, "sharded": ShardedSoak}
_SHOWN = 20


def main() -> int:
    """Return 0 if all was well, else 1."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=_SOAKS, help="default: one soak after the other")
    add("--duration", type=int, default=60, help="seconds of each, from 60 to 86400; default: 60")
    add("--seed", type=int, default=1, help="chooses the changes and the faults; default: 1")
    args = parser.parse_args()
    if not 60 <= args.duration <= 86400:
        parser.error("--duration must be from 60 to 86400: one of each fault takes a minute")
    passed = [_run(name, args.duration, args.seed) for name in _SOAKS if args.only in (None, name)]
    return int(not all(passed))


def _run(name: str, duration: int, seed: int) -> bool:
    with ExitStack() as stack:
        soak = _SOAKS[name](stack, duration, seed)
        problems = soak.run()
    print()
    for label, figure in soak.figures.items():
        print(f"{label:22}{figure}")
    for problem in problems[:_SHOWN]:
        print(f"WRONG: {problem}", file=sys.stderr)
    print(f"{name}, seed {seed}: " + (f"{len(problems)} problems" if problems else "passed"))
    return not problems
