"""What differs between sandboxes. `Scenario` is that of any operator; the sidecar refines it."""

import json
import math
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netctl import Json, Manager
from netctl.cli.dev.child import Needs
from netctl.cli.dev.view import tree
from netctl.runtime.manifests import crds_for
from netctl.testing import ControlPlane

Kinds = Sequence[tuple[str, str]]

# Followed as well, since an operator need not watch all that it creates.
_USUAL_CHILDREN = [
    *(("v1", name) for name in ("ConfigMap", "Secret", "Service", "PersistentVolumeClaim", "Pod")),
    *(("apps/v1", name) for name in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")),
    *(("batch/v1", name) for name in ("CronJob", "Job")),
]


class Scenario:
    """What a sandbox applies, follows and suggests."""

    #: Whether `--once` asks every root of the tree to be ready, or only the given objects.
    all_must_be_ready = False

    def __init__(self, manager: Manager) -> None:
        self.name = manager.name
        #: Further variables for the operator's process.
        self.environ: Mapping[str, str] = {}
        reconciled = (controller.informer.kind for controller in manager.program.controllers)
        self._crds = crds_for(reconciled)

    def prepare(self, plane: ControlPlane) -> None:
        """Install what the program needs beyond its own manifests."""

    def samples(self, *, once: bool) -> list[Json]:
        """Return what to apply when no file is given: for `--once`, one object of each own kind."""
        return [sample_of(crd) for crd in self._crds] if once else []

    def roots(self, needs: Needs) -> Kinds:
        """Return the kinds whose objects head the tree."""
        return needs.reconciled

    def others(self, needs: Needs, given: Kinds) -> Kinds:
        """Return the kinds that show only if given, or owned by an object that shows."""
        return [*given, *needs.watched, *_USUAL_CHILDREN]

    def summary_of(self, obj: Json) -> tree.Summary | None:
        """Sum an object up, or leave it out of the tree with None."""
        return tree.summary_of(obj)

    def printed(self, obj: Json) -> Json | None:
        """Return what `-o json` prints for an object of the tree."""
        if (obj["apiVersion"], obj["kind"]) != ("v1", "Secret"):
            return obj
        # kubectl keeps a copy of the data in an annotation.
        metadata = {key: value for key, value in obj["metadata"].items() if key != "annotations"}
        return {key: value for key, value in obj.items() if key != "data"} | {"metadata": metadata}

    def things_to_try(self, status_address: str, *, files: bool) -> Iterator[tuple[str, str]]:
        """Yield purposes and commands. `files` says whether the user gave any."""
        for crd in self._crds:
            if not files:
                yield f"add a made-up {crd['spec']['names']['kind']}", applying(sample_of(crd))
        if self._crds:
            yield "look", f"kubectl get {','.join(c['metadata']['name'] for c in self._crds)} -A"
        # What was typed before `dev`: a script, or `-m` and a module.
        program = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
        yield (
            "see why an object is stuck",
            shlex.join([*program, "status", "--address", status_address]),
        )

    def settled(self) -> None:
        """Hear that the first objects have settled, and that the user takes over."""


def applying(obj: Json) -> str:
    """Return a shell command that applies an object."""
    return f"echo {shlex.quote(json.dumps(obj))} | kubectl apply -f -"


def sample_of(crd: Json) -> Json:
    """Make up an object with only the required fields. Patterns and rules may still refuse it."""
    spec = crd["spec"]
    version = next(version for version in spec["versions"] if version["storage"])
    head = {"apiVersion": f"{spec['group']}/{version['name']}", "kind": spec["names"]["kind"]}
    body: Json = _value_for(version["schema"]["openAPIV3Schema"])
    return head | body | {"metadata": {"name": "sample"}}


def _value_for(schema: Json) -> Any:
    match schema:
        case {"default": value} | {"enum": [value, *_]}:
            return value
        case {"type": "object"}:
            return {
                key: _value_for(schema["properties"][key]) for key in schema.get("required", ())
            }
        case {"type": "array"}:
            return [_value_for(schema["items"])] * schema.get("minItems", 0)
        case {"type": "boolean"}:
            return False
        case {"type": "string"}:
            return "sample".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    least = math.ceil(schema.get("minimum", 0)) + schema.get("exclusiveMinimum", False)
    return min(max(1, least), schema.get("maximum", math.inf))
