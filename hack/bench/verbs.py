"""The client's CPU for each verb, in each form of a kind, on a small and a large Deployment."""

import argparse
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from kubernetes.client import V1Deployment

import netctl
from hack.bench import harness
from hack.bench.harness import Figures


class Variable(netctl.Model):
    name: str
    value: str = ""


class Container(netctl.Model):
    name: str
    image: str
    env: list[Variable] = []


class PodSpec(netctl.Model):
    containers: list[Container]


class Template(netctl.Model):
    metadata: netctl.ObjectMeta
    spec: PodSpec


class DeploymentSpec(netctl.Model):
    replicas: int
    selector: netctl.Json
    template: Template


class Deployment(netctl.Resource, api_version="apps/v1"):
    spec: DeploymentSpec


_FORMS: dict[str, tuple[Any, Callable[[netctl.Json], Any]]] = {
    "model": (Deployment, lambda body: msgspec.convert(body, Deployment)),
    "dict": (netctl.kind("apps/v1", "Deployment"), lambda body: body),
    "V1": (V1Deployment, V1Deployment.model_validate),
}
_numbers = itertools.count(2)


def add_flags(parser: argparse.ArgumentParser) -> None:
    harness.add_size(parser, 1000, rounds=20)


async def run(args: argparse.Namespace) -> None:
    results = {}
    async with harness.cluster() as (_, client):
        for variables, form in itertools.product((5, args.size), _FORMS):
            results[f"{form}, {variables:,}"] = await _measure(client, form, variables, args.rounds)
    harness.report("µs of CPU, by form and number of env variables", results)


def _body(name: str, variables: int, replicas: int = 1) -> netctl.Json:
    env = [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(variables)]
    pod = {"containers": [{"name": "web", "image": "web:1", "env": env}]}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def _resize(obj: Any) -> None:
    if isinstance(obj, dict):
        obj["spec"]["replicas"] = next(_numbers)
    else:
        obj.spec.replicas = next(_numbers)


def _reconfigure(obj: Any) -> None:
    if isinstance(obj, dict):
        obj["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = str(next(_numbers))
    else:
        obj.spec.template.spec.containers[0].env[0].value = str(next(_numbers))


async def _measure(client: netctl.Client, form: str, variables: int, rounds: int) -> Figures:
    kind, build = _FORMS[form]
    figures: Figures = {}

    async def measure(name: str, call: Callable[[Any], Awaitable[object]], inputs: Any) -> None:
        times = []
        for given in inputs:
            began = time.thread_time()
            await call(given)
            times.append(time.thread_time() - began)
        figures[name] = sorted(times)[len(times) // 2] * 1e6

    async def edit(change: Callable[[Any], object]) -> None:
        async with client.edit(held):
            change(held)

    async def update(change: Callable[[Any], object]) -> None:
        nonlocal held
        change(held)
        held = await client.update(held)

    async def read(_: object) -> None:
        lister.get("web", "default")

    def versions() -> list[Any]:
        return [build(_body("web", variables, next(_numbers))) for _ in range(rounds)]

    spares = [build(_body(f"spare-{n}", variables)) for n in range(rounds)]
    await measure("create", client.create, spares)
    await measure("delete", client.delete, spares)
    await measure("apply", client.apply, versions())
    await measure("get", lambda _: client.get(kind, "web", "default"), range(rounds))
    held = await client.get(kind, "web", "default")
    await measure("edit a field", edit, [_resize] * rounds)
    await measure("edit a list item", edit, [_reconfigure] * rounds)
    await measure("edit nothing", edit, [lambda _: None] * rounds)
    await measure("update", update, [_resize] * rounds)
    await measure("modify", lambda change: client.modify(held, change), [_resize] * rounds)
    await measure("patch", lambda n: client.patch(held, {"spec": {"replicas": n}}), range(rounds))
    await measure("scale", lambda n: client.scale(held, n), range(rounds))
    informer, wanted = netctl.Informer(kind), versions()[0]
    async with harness.running(informer, client) as lister:
        controller = client.for_controller("bench", alone=True, caches=[informer])
        await controller.apply(wanted)
        await informer.catch_up()
        await measure("apply, skipped", controller.apply, [wanted] * rounds)
        await measure("cached read", read, range(rounds))
    await client.delete(held)
    return figures
