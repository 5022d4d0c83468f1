"""A Website owns a ConfigMap, a Deployment and, while it is public, a Service.

It is also listed in a directory, a ConfigMap in `default`. A Website cannot own part of an object,
so a finalizer takes its entry out.

    python website.py manifests | kubectl apply -f -
    python website.py
"""

import contextlib
import hashlib
from typing import Annotated

from kubernetes.client import V1ConfigMap, V1Deployment, V1ObjectMeta, V1Service

import netctl

DIRECTORY = netctl.Ref(V1ConfigMap, "website-directory", "default")


class WebsiteSpec(netctl.Model):
    """What to serve, and where."""

    domain: Annotated[str, netctl.rule("self == oldSelf", "a domain cannot change")]
    html: str = "<h1>Coming soon</h1>"
    replicas: Annotated[int, netctl.Meta(ge=0, le=100)] = 1
    public: bool = True


class WebsiteStatus(netctl.Status):
    observed_generation: int | None = None
    available: int = 0


COLUMNS = [
    netctl.Column("Domain", ".spec.domain"),
    netctl.Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
]


class Website(netctl.Resource, api_version="example.com/v1", crd=netctl.Crd(columns=COLUMNS)):
    """One static page, served by nginx."""

    spec: WebsiteSpec
    status: WebsiteStatus | None = None


manager = netctl.Manager("websites")
websites = manager.controller(Website, owns=[V1ConfigMap, V1Deployment, V1Service], workers=4)


@websites.reconcile
async def publish(site: Website, ctx: netctl.Context) -> None:
    page = V1ConfigMap(metadata=V1ObjectMeta(name=site.name), data={"index.html": site.spec.html})
    services = [service_for(site)] if site.spec.public else []
    # This applies what differs, and deletes any other child, such as a Service no longer wanted.
    _, deployment, *_ = await ctx.apply_children(site, page, deployment_for(site), *services)
    await set_entry(ctx.client, site, site.spec.domain)

    async with ctx.status(site) as status:
        status.available = deployment["status"].get("availableReplicas", 0)
        ready = rolled_out(deployment)
        status.set_condition("Ready", ready, reason="Serving" if ready else "RollingOut")


@websites.finalize("example.com/directory")
async def unlist(site: Website, ctx: netctl.Context) -> None:
    await set_entry(ctx.client, site, None)
    ctx.event(site, "Unlisted", f"Took {site.spec.domain} out of the directory")


async def set_entry(client: netctl.Client, site: Website, domain: str | None) -> None:
    """Write or, with None, remove one site's entry. A merge patch leaves the others alone."""
    patch = {"data": {f"{site.namespace}.{site.name}": domain}}
    try:
        await client.patch(DIRECTORY, patch)
    except netctl.NotFound:
        with contextlib.suppress(netctl.AlreadyExists):
            metadata = V1ObjectMeta(name=DIRECTORY.name, namespace=DIRECTORY.namespace)
            await client.create(V1ConfigMap(metadata=metadata))
        await client.patch(DIRECTORY, patch)


# Owning ConfigMaps allows this already, but only in the namespaces that are watched.
websites.allow(V1ConfigMap, "create", "patch", namespaces=[DIRECTORY.namespace])


def labels_for(site: Website) -> dict[str, str]:
    """Return the labels of a site's Pods."""
    return {"example.com/website": site.metadata.uid}


def service_for(site: Website) -> netctl.Json:
    """Return the Service in front of a site's Pods."""
    spec = {"selector": labels_for(site), "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": site.name}, "spec": spec}


def deployment_for(site: Website) -> netctl.Json:
    """Return only the fields that this controller owns. A dict is the shortest form for that."""
    labels = labels_for(site)
    # A new page changes the template, and so replaces the Pods.
    annotations = {"example.com/page": hashlib.sha256(site.spec.html.encode()).hexdigest()}
    mount = {"name": "page", "mountPath": "/usr/share/nginx/html"}
    pod = {
        "containers": [{"name": "web", "image": "nginx:1.27", "volumeMounts": [mount]}],
        "volumes": [{"name": "page", "configMap": {"name": site.name}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": site.name},
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
        },
    }


def rolled_out(deployment: netctl.Json) -> bool:
    """Say whether every replica runs the present template, and is available."""
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    counts = [status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas")]
    current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return bool(current and counts == [wanted] * 3)


if __name__ == "__main__":
    manager.main()
