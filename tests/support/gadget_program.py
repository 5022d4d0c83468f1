"""A program whose reconciler does what each Gadget's name says, and prints how far it got."""

import asyncio
import resource
import sys
import threading

import netctl
from netctl.runtime.command import process


class Gadget(netctl.Resource, api_version="runtime.netctl.test/v1"):
    pass


manager = netctl.Manager("rig")
doom = asyncio.Event()


@manager.controller(Gadget).reconcile
async def reconcile(gadget, ctx):
    print("working", flush=True)
    if gadget.name.startswith("crash"):
        doom.set()
    if gadget.name == "block":
        threading.Event().wait()
    elif gadget.name == "exit-in-a-task":
        asyncio.get_running_loop().call_soon(sys.exit)
    elif gadget.name == "files":
        print(*resource.getrlimit(resource.RLIMIT_NOFILE), flush=True)
    elif gadget.name == "flood":
        process._WIND_DOWN = -29.5  # with the 30 s of grace, half a second
        ctx.log.info("x" * 200_000)
        print("x" * 200_000, file=sys.stderr)
    elif gadget.name == "crash-with-a-stuck-thread":
        process._WIND_DOWN = 0.5
        threading.Thread(target=threading.Event().wait).start()
    await (await stdin()).readline()
    print("finished", flush=True)


async def stdin():
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    return reader


@manager.task
async def doomed():
    await doom.wait()
    raise KeyError("a bug")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))
    manager.main()
