"""A user's code, for mypy alone. Each ignore is a mistake: in strict mode, an unused one fails."""

from collections.abc import AsyncIterator
from typing import assert_type

from kubernetes.client import V1Deployment, V1DeploymentStatus

import netctl
from netctl.testing import eventually


class SiteStatus(netctl.Status):
    url: str = ""


class Site(netctl.Resource, api_version="example.com/v1", crd=True):
    domain: str
    status: SiteStatus | None = None


class Theme(netctl.Resource, api_version="example.com/v1"):
    shade: str = ""


SECRET = netctl.kind("v1", "Secret")

manager = netctl.Manager("sites")
sites = manager.controller(Site, owns=[V1Deployment, SECRET], when=netctl.generation_changed)
assert_type(sites, netctl.Controller[Site])
assert_type(sites.lister.list()[0], Site)
assert_type(manager.controller(manager.informer(Theme)), netctl.Controller[Theme])
assert_type(manager.controller(SECRET), netctl.Controller[netctl.Json])
assert_type(netctl.Informer(V1Deployment).lister.get("a"), V1Deployment | None)
sites.informer.add_index("domain", lambda site: assert_type(site, Site).domain)
sites.watch(Theme, lambda theme: assert_type(theme, Theme).shade)
sites.own(V1Deployment, when=lambda change: bool(assert_type(change.object, V1Deployment)))
manager.controller(Site, when=netctl.changed(lambda site: assert_type(site, Site).domain))


@manager.lifespan
async def pool() -> AsyncIterator[list[int]]:
    yield []


@sites.reconcile
async def publish(site: Site, ctx: netctl.Context) -> netctl.Result | None:
    assert_type(pool.value, list[int])
    assert_type(ctx.lister(Site).by_index("domain", "a")[0], Site)
    assert_type(ctx.get(Theme, "plain"), Theme | None)
    assert_type(await ctx.client.apply(site), Site)
    assert_type(await ctx.client.patch(site, {}), Site)
    assert_type(await ctx.client.patch(netctl.Ref(Theme, "plain"), {}), Theme)
    assert_type(await ctx.client.modify(netctl.Ref(Theme, "a"), lambda theme: theme.shade), Theme)
    assert_type(await eventually(lambda: ctx.client.find(Theme, "plain")), Theme)
    async with ctx.status(site) as status:
        assert_type(status, SiteStatus)
        status.uri = ""  # type: ignore[attr-defined]
        status.set_condition("Ready", "True", reason="Published")  # type: ignore[arg-type]
    async with ctx.status(await ctx.client.get(V1Deployment, "a")) as theirs:
        assert_type(theirs, V1DeploymentStatus)
    async with ctx.status(await ctx.client.get(SECRET, "a")) as plain:
        assert_type(plain, netctl.Json)
    ctx.status(Theme())  # type: ignore[call-overload]
    return netctl.Result(requeue_after=5)


@sites.reconcile  # type: ignore[arg-type]
async def of_another_kind(theme: Theme, ctx: netctl.Context) -> None: ...


@sites.reconcile  # type: ignore[arg-type]
def not_async(site: Site, ctx: netctl.Context) -> None: ...


@sites.finalize("example.com/dns")  # type: ignore[arg-type]
async def with_another_result(site: Site, ctx: netctl.Context) -> bool:
    return True


Site()  # type: ignore[call-arg]
Site(domain=1)  # type: ignore[arg-type]
sites.allow(Theme, "read")  # type: ignore[arg-type]
sites.watch(Theme, lambda theme: theme.domain)  # type: ignore[attr-defined]
netctl.Manger("sites")  # type: ignore[attr-defined]
