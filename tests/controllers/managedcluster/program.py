"""The controller with short waits. Run it with a kubeconfig, a gce.conf and a namespace."""

import asyncio
import sys
from dataclasses import replace

import netctl
from netctl.cloud import Gce, load_gce_config
from netctl.controllers.managedcluster import Options, Timing, register

QUICK = Timing(
    steady=0, steady_edit=0, poll=0.01, slow_poll=0.1, retry=0.02, slow_retry=0.2, resync=0.2
)


def make_manager(config, namespace, *, timing=None, **options):
    manager = netctl.Manager("managed", namespaces=namespace)
    cloud = Gce(config, manager.metrics)

    @manager.lifespan
    async def closing():
        yield
        await cloud.close()

    options = Options(timing=replace(QUICK, **timing or {}), **options)
    register(manager, cloud.provisioner, options)
    return manager


def settings(kubeconfig):
    return netctl.Settings(kubeconfig=kubeconfig, leader_elect=False, shutdown_grace=0)


if __name__ == "__main__":
    kubeconfig, gce_conf, namespace = sys.argv[1:]
    asyncio.run(make_manager(load_gce_config(gce_conf), namespace).run(settings(kubeconfig)))
