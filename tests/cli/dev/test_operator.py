"""`python operator.py dev`. tests/shipping/test_tutorial.py follows the happy path."""

import json
import subprocess
import sys

from tests.support import sandbox

PROGRAM = """
import netctl
from texts import GREETING

class Note(netctl.Resource, api_version="example.com/v1", crd=True):
    text: str
    status: netctl.Status | None = None

manager = netctl.Manager("notes")
notes = manager.controller(Note)

@netctl.Webhooks(manager).validate(Note)
async def check(note, review):
    if note.text == "rude":
        review.field("text").forbidden("be polite")

@notes.reconcile
async def reconcile(note, ctx):
    if note.text == "raise":
        raise KeyError("\\x1b[2J[red]")
    if GREETING == "child":
        child = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": note.name}}
        await ctx.client.apply(child | {"stringData": {"key": "hunter2"}}, owner=note)
    async with ctx.status(note) as status:
        status.set_condition("Ready", note.text != "never", reason="Said", message=GREETING)

manager.main()
"""
OWNING = PROGRAM.replace("controller(Note)", 'controller(Note, owns=[netctl.kind("v1", "Secret")])')
LONG = "a-name-" * 20 + "end"


def notes(**texts):
    head = {"apiVersion": "example.com/v1", "kind": "Note"}
    items = [head | {"metadata": {"name": name}, "text": text} for name, text in texts.items()]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def test_saves_restart_the_operator_on_the_same_cluster(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)

    save("notes.py", PROGRAM)
    save("texts.py", "GREETING = 'hello'")
    save("given.json", notes(a="hi"))
    with sandbox.dev(sys.executable, "notes.py", "dev", "-f", "given.json", cwd=tmp_path) as dev:
        dev.read_to("Note/default/a ready Said hello")
        dev.instructions()
        assert dev.shell("kubectl create configmap kept").returncode == 0

        save("texts.py", "GREETING = 'child")
        dev.read_to("SyntaxError")
        dev.read_to("notes exited with status 1")
        save("texts.py", "GREETING = 'child'")
        dev.read_to("error: Forbidden: secrets")
        save("notes.py", OWNING.replace("crd=True", 'crd=netctl.Crd(scope="Cluster")'))
        dev.read_to("stop and start dev anew")
        save("notes.py", OWNING)
        dev.read_to("Note/default/a ready Said child")

        save("given.json", notes(b="rude", c="hi"))
        dev.read_to("be polite")
        dev.read_to("Note/default/c ready Said child")
        assert dev.shell("kubectl get configmap/kept secret/a").returncode == 0


def test_once_names_what_is_wrong_and_breaks_no_name(tmp_path):
    (tmp_path / "notes.py").write_text(OWNING)
    (tmp_path / "texts.py").write_text("GREETING = 'child'")
    done = subprocess.run(
        [sys.executable, "notes.py", "dev", "--once", "-f-", "-o", "json"],
        input=notes(**{LONG: "hi"}, failing="raise", unready="never", refused="rude"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 1, done.stderr
    assert done.stderr.splitlines()[-3:] == [
        "Note/refused was refused",
        "Note/default/failing fails to reconcile",
        "Note/default/unready is not ready",
    ]
    assert f"└── Secret/{LONG}\n" in done.stderr
    assert done.stderr.count("Traceback") == 1
    assert "\x1b" not in done.stderr
    items = json.loads(done.stdout)["items"]
    assert [item["kind"] for item in items] == ["Note", "Secret", "Note", "Note", "Secret"]
    assert not any("data" in item for item in items)
