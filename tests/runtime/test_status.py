"""`status`: why is this object stuck?"""

import asyncio
import json
import socket
import threading

import pytest

import netctl
from netctl.runtime.status import command
from tests.support import gadgets
from tests.support.gadgets import NEVER, ConfigMap, Gadget, records
from tests.support.transports import until

rig = gadgets.rig


@pytest.fixture
def status(rig, capsys):
    async def run(*words, manager=None):
        words = [f"--address=127.0.0.1:{rig.port}", *words]
        code = await asyncio.to_thread(command.main, manager or rig.manager, words, None)
        return code, "".join(capsys.readouterr())

    return run


async def ask_the_database():
    await asyncio.Future()


async def test_it_shows_the_queue_the_errors_and_where_a_reconcile_waits(rig, status):
    async def reconcile(gadget, ctx):
        if gadget.name == "broken":
            raise OSError("no route\x1b[2J")
        if gadget.name == "stuck":
            await ask_the_database()

    controller = rig.controller(reconcile, limiter=NEVER, watches={ConfigMap: lambda _: "broken"})
    await rig.add("fine", annotations={"password": "hunter2"})
    await rig.add("broken", annotations={"password": "hunter2"})
    await rig.start(probes=True, shutdown_grace=0)
    await until(lambda: rig.results("error"))
    await rig.add("settings", ConfigMap)
    await until(lambda: rig.results("error") == 2)
    await rig.add("stuck")
    await rig.add("behind")
    await until(
        lambda: len(controller.queue) == 1 and rig.count("controller_runtime_active_workers")
    )

    code, text = await status()
    words, here = " ".join(text.split()), rig.namespace
    assert code == 0
    assert f"1 queued (oldest: {here}/behind, for" in words
    assert f"{here}/broken: retrying last error OSError: no route\\x1b[2J attempts 2 next" in words
    assert f"woken by ConfigMap {here}/settings added" in words
    assert f"woken by Gadget {here}/stuck added waiting at {__file__}:" in words
    assert " in ask_the_database" in words
    assert "fine" not in words

    text = (await status("gadgets/fine"))[1]
    assert "nothing is wrong" in text
    assert "1 running" in text
    assert f"{here}/behind: queued" in (await status("Gadget/behind", "-n", here))[1]
    assert (await status("gadget/fine", "-n", "elsewhere"))[0] == 1
    code, text = await status("gadget/broken", "-ojson")
    assert [row["attempts"] for row in json.loads(text)["controllers"][0]["objects"]] == [2]
    assert "hunter2" not in text
    with pytest.raises(netctl.ConfigError, match="the kinds are Gadget"):
        await status("gizmo/a")


async def test_it_says_when_nobody_or_another_program_answers(rig, status):
    code, text = await status()
    assert (code, "nothing listens" in text) == (1, True)
    await rig.start(probes=True)
    code, text = await status(manager=netctl.Manager("other"))
    assert (code, 'served by "rig"' in text) == (1, True)


async def test_it_names_the_line_that_blocks_the_loop(rig, capsys):
    async def hog(gadget, ctx):
        words = [f"--address=127.0.0.1:{rig.port}"]
        asking = threading.Thread(target=command.main, args=(rig.manager, words, None))
        asking.start()
        asking.join()

    rig.controller(hog)
    await rig.add()
    await rig.start(probes=True, blocking_after=0.1)
    await rig.settled()
    assert capsys.readouterr().out.endswith(" in hog\n")


async def test_a_taken_default_address_keeps_no_program_from_running(rig, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        rig.launch(status_address=address)
        with pytest.raises(netctl.ConfigError, match="cannot listen"):
            await rig.ended()
        monkeypatch.setattr("netctl.runtime.health.probes.STATUS_ADDRESS", address)
        await rig.start(status_address=address)
    port = records(caplog, "is taken")[0]["event"].rstrip("`").rpartition(":")[2]
    assert (await asyncio.to_thread(gadgets.http_get, int(port), "/status"))[0] == 200


async def test_a_reconcile_is_a_span_around_its_requests(rig, monkeypatch):
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exported, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(export.SimpleSpanProcessor(exported))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)

    async def reconcile(gadget, ctx):
        await ctx.client.get(Gadget, gadget.name, gadget.namespace)
        raise netctl.TerminalError("no")

    rig.controller(reconcile)
    await rig.add()
    await rig.start()
    await rig.settled()
    spans = exported.get_finished_spans()
    [outer] = [span for span in spans if span.name == "reconcile gadget"]
    assert (outer.attributes["netctl.name"], outer.attributes["error.type"]) == (
        "a",
        "TerminalError",
    )
    assert len([s for s in spans if s.parent and s.parent.span_id == outer.context.span_id]) == 1


async def test_an_error_that_is_not_unicode_spoils_no_report(rig):
    async def reconcile(gadget, ctx):
        raise netctl.TerminalError("cannot read caf\udce9")

    rig.controller(reconcile)
    await rig.add()
    await rig.start(probes=True)
    await rig.answers("/status", 200, "cannot read caf?")
