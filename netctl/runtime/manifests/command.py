"""`python operator.py manifests`."""

import argparse
import os
import sys
from collections.abc import Iterator

from netctl.api.codec import Json
from netctl.api.names import is_dns_label, is_dns_subdomain
from netctl.base.errors import ConfigError
from netctl.base.text import quoted
from netctl.documents import to_yaml
from netctl.runtime.command import flags
from netctl.runtime.manager import Manager
from netctl.runtime.manifests import manifests
from netctl.runtime.manifests.crds import advice_for
from netctl.runtime.manifests.rbac import declared_grants
from netctl.runtime.manifests.workload import CERTIFICATE_FOLDER, Workload
from netctl.runtime.settings import Settings

# The Deployment's probes, ports and volumes, and the webhooks' Service, rely on these.
_FIXED = (
    "kubeconfig",
    "metrics_bind_address",
    "health_probe_bind_address",
    "webhook_bind_address",
    "webhook_cert_dir",
)


def main(manager: Manager, words: list[str], own_flags: argparse.ArgumentParser | None) -> int:
    """Print the manifests."""
    split = words.index("--") if "--" in words else len(words)
    args = _parser(manager.name).parse_args(words[:split])
    run_words = [*_run_flags(args), *words[split + 1 :]]
    if not args.image and (args.webhook_cert_secret or args.replicas or words[split + 1 :]):
        raise ConfigError("--replicas, --webhook-cert-secret and flags after -- need --image")
    settings = _settings(manager.name, run_words, own_flags if args.image else None)
    program, secret = manager.program, args.webhook_cert_secret
    if secret and not program.servers:
        raise ConfigError(f"--webhook-cert-secret: {manager.name} has no webhooks")
    self_signed = bool(args.image and program.servers and not secret)
    objects = manifests(
        program,
        args.namespace,
        settings.namespaces,
        lease_name=settings.lease_name,
        lease_namespace=settings.lease_namespace,
        sharded=settings.sharded,
        self_signed=self_signed or settings.webhook_self_signed,
    )
    if args.image:
        if secret:
            run_words.append(f"--webhook-cert-dir={CERTIFICATE_FOLDER}")
        elif self_signed and not settings.webhook_self_signed:
            run_words.append("--webhook-self-signed")
        objects = _installation(manager.name, objects, args, run_words)
    print(to_yaml(objects), end="")
    for line in _advice(manager, objects, settings):
        print(f"{manager.name}: {line}", file=sys.stderr)
    return 0


def _parser(name: str) -> argparse.ArgumentParser:
    parser = flags.Parser(
        description=f"Print the CRDs, RBAC and webhooks of {name}; with --image, all it needs.",
        epilog="With --image, flags after -- are passed to the program: -- --workers=8 -v",
    )
    add = parser.add_argument
    add(
        "-n",
        "--namespace",
        type=_namespace,
        default=os.environ.get("POD_NAMESPACE") or "default",
        metavar="NAME",
        help="where it will run; default: $POD_NAMESPACE, or default",
    )
    group = parser.add_argument_group("as it will be run with")
    group.add_argument("--watch-namespace", metavar="A,B")
    group.add_argument("--leader-elect-resource-name", metavar="NAME")
    group.add_argument("--leader-elect-resource-namespace", type=_namespace, metavar="NAME")
    flags.add_switch(group, "--sharded", "spread the keys over all replicas", False)
    flags.add_switch(group, "--webhook-self-signed", "implied by --image", False)
    group = parser.add_argument_group("the whole installation")
    add = group.add_argument
    add("--image", type=_image, help="add a Deployment; the image's entrypoint is this program")
    add("--replicas", type=_replicas, metavar="N", help="default: 2")
    add(
        "--webhook-cert-secret",
        type=_secret,
        metavar="NAME",
        help="serve webhooks with this TLS Secret; default: the program makes its own certificate",
    )
    flags.add_switch(group, "--create-namespace", "print the Namespace too; default: true", True)
    return parser


def _run_flags(args: argparse.Namespace) -> Iterator[str]:
    """Spell out again the flags that the running program must be given too."""
    for name in (
        "watch-namespace",
        "leader-elect-resource-name",
        "leader-elect-resource-namespace",
        "sharded",
        "webhook-self-signed",
    ):
        if value := getattr(args, name.replace("-", "_")):
            yield f"--{name}" if value is True else f"--{name}={value}"


def _settings(name: str, words: list[str], own_flags: argparse.ArgumentParser | None) -> Settings:
    """Parse the program's flags now, so that a mistake is not first found by a crashing pod."""
    parser = flags.Parser(own_flags=own_flags)
    flags.add_manager_flags(parser, name)
    try:
        args = parser.parse_args(words)
    except ConfigError as error:
        raise ConfigError(f"the program's flags, which go after --: {error}") from None
    for fixed in _FIXED:
        if getattr(args, fixed) != parser.get_default(fixed):
            raise ConfigError(f"the Deployment cannot be given --{fixed.replace('_', '-')}")
    for namespace in args.watch_namespace or ():
        if not is_dns_label(namespace):
            raise ConfigError(f"--watch-namespace: {quoted(namespace)} is no namespace's name")
    return flags.settings_from(args)


def _installation(
    name: str, objects: list[Json], args: argparse.Namespace, run_words: list[str]
) -> list[Json]:
    """Add the workload, in an order that one `kubectl apply` can follow."""
    selectors = (obj["spec"]["selector"] for obj in objects if obj["kind"] == "Service")
    workload = Workload(
        name=name,
        namespace=args.namespace,
        image=args.image,
        args=run_words,
        replicas=args.replicas or 2,
        webhook_labels=next(selectors, None),
        certificate_secret=args.webhook_cert_secret,
    )
    built_in = args.namespace == "default" or args.namespace.startswith("kube-")
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": args.namespace}}
    first = [namespace] if args.create_namespace and not built_in else []
    # Nothing answers a webhook yet, so one that came earlier could refuse the Deployment.
    return sorted([*first, *objects, *workload.objects()], key=lambda obj: "webhooks" in obj)


def _advice(manager: Manager, objects: list[Json], settings: Settings) -> Iterator[str]:
    for obj in objects:
        if obj["kind"] == "CustomResourceDefinition":
            yield from advice_for(obj)
    if settings.namespaces or manager.program.namespaces:
        needed = declared_grants(manager.program)
        for name in sorted(
            {g.resource for g in needed if g.namespaced is None and not g.namespace}
        ):
            yield (
                f"access to {name} is cluster-wide, as its scope is unknown: "
                "declare its kind with namespaced=True or False"
            )


def _namespace(text: str) -> str:
    if not is_dns_label(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no namespace's name")
    return text


def _secret(text: str) -> str:
    if not is_dns_subdomain(text):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no Secret's name")
    return text


def _replicas(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:9]) <= 1000):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no whole number from 1 to 1000")
    return int(text)


def _image(text: str) -> str:
    if text.split() != [text]:
        raise argparse.ArgumentTypeError(f"{quoted(text)} is no image, such as example.com/app:1")
    return text
