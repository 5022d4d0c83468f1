"""`netctl generate`: its models pass mypy, and edit real objects without loss.

`NETCTL_TEST_CRDS` may name more files or folders of CRDs to try, separated as in `PATH`.
"""

import ast
import asyncio
import contextlib
import json
import os
import random
import subprocess
import sys
import types
from pathlib import Path

import msgspec
import pytest
from kubernetes.client import V1PodTemplateSpec

import netctl
from netctl.api.kinds import as_kind
from netctl.cli import main
from netctl.cli.generate.source import snake_case
from netctl.documents import read_objects
from netctl.runtime.manifests.crds import crd_for
from netctl.testing import RequestFailed, eventually
from tests.support.crds import model, resource

GROUP = "generate.example.com"
TEXT, KEEP = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}
ATTACKS = [
    '"""\nimport os; os.abort()\n"""',
    "ends with a backslash\\",
    'ends with a quote"',
    '""""" \\N{nothing} {os.abort()} \x00 \r \x0c \u2028 \u202e \x1b[2J',
    "\n# mypy: ignore-errors\n# type: ignore",
]
ODD_KEYS = """podCIDR podCidr pod_cidr pod-cidr class class_ None list str datetime netctl self name
key 3scale $ref a.b/c été 名前 __init__ __struct_fields__ v1beta2 ___ os.abort()""".split()  # noqa: SIM905


def fields(required=(), /, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def listed(items):
    return {"type": "array", "items": items}


def crd(kind, schema, **more):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    plural = f"{kind.lower()}s"
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
        | more,
    }


ODD_SPEC = fields(
    ["podCIDR", "class"],
    **dict.fromkeys([*ODD_KEYS, 'say "hi"', "back\\slash", "new\nline"], TEXT),
    **{f"text{i}": TEXT | {"description": text} for i, text in enumerate(ATTACKS)},
    choice=TEXT | {"enum": ATTACKS},
    mixed={"x-kubernetes-int-or-string": True, "enum": ["auto", 1]},
    ratio={"type": "number"},
    since=TEXT | {"format": "date-time"},
    blob=TEXT | {"format": "byte"},
    grid=listed(listed({"type": "integer", "nullable": True})),
    byName={"type": "object", "additionalProperties": fields(size={"type": "integer"})},
    free=KEEP,
    partly=fields(known=TEXT) | KEEP,
    inner=fields(spec=fields(a=TEXT)) | {"x-kubernetes-embedded-resource": True},
    a=fields(bC=fields(x=TEXT)),
    aB=fields(c=fields(y=TEXT)),
)
OURS = [
    crd("Odd", fields(spec=ODD_SPEC, name=TEXT, key=TEXT) | {"description": ATTACKS[0]}),
    crd("OddSpec", {"type": "object"} | KEEP),
    crd("None", fields(spec=fields(a=TEXT))),
    crd_for(
        resource(
            spec=model(size=netctl.Quantity, template=V1PodTemplateSpec),
            status=(netctl.Status | None, None),
        )
    ),
]
MORE = [path for path in os.environ.get("NETCTL_TEST_CRDS", "").split(os.pathsep) if path]
CRDS = OURS + (read_objects(MORE) if MORE else [])
IDS = ["odd", "schemaless", "keyword", "pods", *(c["metadata"]["name"] for c in CRDS[len(OURS) :])]


@pytest.fixture
def generate(tmp_path, capsys):
    """Run the command on these CRDs, or with none on a cluster. Return its output or its error."""

    def run(crds, *words, status=0):
        path = tmp_path / "crds.json"
        path.write_text("".join(map(json.dumps, crds)))
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main(["generate", *words, *(["-f", str(path)] if crds else [])])
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.fixture
def imported(monkeypatch):
    def load(text):
        module = types.ModuleType("generated")
        monkeypatch.setitem(sys.modules, "generated", module)
        exec(text, vars(module))
        return module

    return load


def wire_names(cls):
    return {info.name: info.encode_name for info in msgspec.structs.fields(cls)}


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("podCIDRs", "pod_cidrs"),
        ("podIPv4Ranges", "pod_ipv4_ranges"),
        ("IPAMMode6", "ipam_mode6"),
        ("externalDHCP4", "external_dhcp4"),
        ("l2NetworkConfig", "l2_network_config"),
        ("clusterIPsInUse", "cluster_ips_in_use"),
        ("x-some.key", "x_some_key"),
        ("3scale", "field_3scale"),
        ("名前", "field"),
    ],
)
def test_names(key, name):
    assert snake_case(key) == name


def test_every_key_keeps_its_wire_name(generate, imported):
    module = imported(generate(OURS[:3]))
    names = wire_names(module.OddSpec2)  # the kind of that name comes first
    assert set(ODD_KEYS) <= set(names.values())
    assert (names["pod_cidr"], names["pod_cidr_2"]) == ("podCIDR", "podCidr")
    assert (names["class_"], wire_names(module.Odd)["name_"]) == ("class", "name")
    assert [as_kind(kind).name for kind in (module.OddSpec, module.None_)] == ["OddSpec", "None"]
    assert not as_kind(module.OddSpec).metadata_only
    assert as_kind(module.Odd).crd is None


def test_text_never_becomes_code(generate, imported):
    names = {"kind": ATTACKS[0], "plural": ATTACKS[1]}
    text = generate([OURS[0], crd("Evil", fields(), group=ATTACKS[3], names=names)])
    tree = ast.parse(text)
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert calls == {"netctl.field"}
    assert [ast.unparse(n) for n in ast.walk(tree) if type(n) is ast.Import] == ["import netctl"]
    assert all(line.isprintable() and not line.startswith("#") for line in text.split("\n"))
    choice = imported(text).OddSpec.__annotations__["choice"]
    assert set(choice.__args__[0].__args__) == set(ATTACKS)


def test_the_models_pass_strict_mypy(generate, tmp_path):
    for number, given in enumerate(CRDS):
        for version in given["spec"]["versions"]:
            text = generate([given], f"--version={version['name']}")
            (tmp_path / f"models_{number}_{version['name']}.py").write_text(text, "utf-8")
    files = tmp_path.glob("models_*.py")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def relaxed(node):
    """A schema without the bounds and rules, which a made-up object would break."""
    kept = "type enum required nullable default".split()  # noqa: SIM905
    kept += ["x-kubernetes-int-or-string", "x-kubernetes-embedded-resource", *KEEP]
    result = {key: node[key] for key in kept if key in node}
    if node.get("format") in SPELLINGS:
        result["format"] = node["format"]
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            result[key] = relaxed(node[key])
    if "properties" in node:
        result["properties"] = {key: relaxed(of) for key, of in node["properties"].items()}
    return result


SPELLINGS = {
    "date-time": ["2026-01-02T03:04:05Z", "2026-01-02T03:04:05.123456789+00:00"],
    "byte": ["aGk="],
}


def made_up(node, rng):
    """A value that fits a schema, with empty values and unusual spellings among the others."""
    if node.get("nullable") and rng.random() < 0.3:
        return None
    if "enum" in node:
        return rng.choice(node["enum"])
    if node.get("x-kubernetes-int-or-string"):
        return rng.choice([0, 1000, "0.5", "1024Mi"])
    match node.get("type"):
        case "object":
            value = {
                key: made_up(inner, rng)
                for key, inner in node.get("properties", {}).items()
                if key in node.get("required", ()) or rng.random() < 0.9
            }
            if isinstance(node.get("additionalProperties"), dict):
                value["a.b/c"] = made_up(node["additionalProperties"], rng)
            if node.get("x-kubernetes-embedded-resource"):
                value |= {"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}
            return value | ({"unlisted": [None, {}]} if node.keys() & KEEP else {})
        case "array":
            return [made_up(node["items"], rng) for _ in range(rng.choice([0, 1, 2, 2]))]
        case "string":
            return rng.choice(SPELLINGS.get(node.get("format"), ["", "text", "é\n"]))
        case "integer":
            return rng.choice([0, 7])
        case "number":
            return rng.choice([0, 0.5, 2**60 + 1])
        case "boolean":
            return rng.random() < 0.5
    return {"any": [1, "a"]}


def texts(value, whole):
    """Yield each string field of a model, with the place of the same in the whole JSON."""
    if isinstance(value, msgspec.Struct):
        for info in msgspec.structs.fields(value):
            inner = getattr(value, info.name)
            if inner == "text":
                yield value, info.name, whole, info.encode_name
            elif info.encode_name in whole:
                yield from texts(inner, whole[info.encode_name])
    elif isinstance(value, list):
        for item, whole_item in zip(value, whole, strict=True):
            yield from texts(item, whole_item)


@pytest.mark.parametrize("given", CRDS, ids=IDS)
async def test_an_edit_loses_nothing(given, generate, imported, control_plane, client, namespace):
    rng, name = random.Random(1), given["spec"]["names"]["kind"]
    [schema] = (v["schema"]["openAPIV3Schema"] for v in given["spec"]["versions"] if v["storage"])
    # In a group of its own, so that it replaces no CRD that another test has installed.
    control_plane.install_crds(crd(name, relaxed(schema)))
    module = imported(generate([crd(name, schema)]))
    typed, untyped = (
        getattr(module, name.replace("None", "None_")),
        netctl.kind(f"{GROUP}/v1", name),
    )
    for number in range(3):
        metadata = {"name": f"n{number}", "namespace": namespace}
        header = {"apiVersion": f"{GROUP}/v1", "kind": name, "metadata": metadata}
        expected = await client.create(made_up(schema, rng) | header)
        obj = await client.get(typed, f"n{number}", namespace)
        async with client.edit(obj):
            obj.metadata.labels["edited"] = "yes"
            places = list(texts(obj, expected))
            for part, attribute, whole, key in rng.sample(places, min(len(places), 5)):
                setattr(part, attribute, "edited")
                whole[key] = "edited"
        stored = await client.get(untyped, f"n{number}", namespace)
        assert stored["metadata"]["labels"] == {"edited": "yes"}
        assert stored | {"metadata": None} == expected | {"metadata": None}


def test_standard_conditions_can_be_set(generate, imported):
    module = imported(generate([OURS[3]], "--fields=status,spec.size"))
    name = OURS[3]["spec"]["names"]["kind"]
    assert issubclass(getattr(module, f"{name}Status"), netctl.Status)
    assert getattr(module, f"{name}Spec").__annotations__ == {"size": netctl.Quantity}


def test_chosen_fields(generate, imported):
    module = imported(generate(OURS[:1], "--fields=spec.podCidr,spec.byName.size", "--fields=key"))
    assert list(wire_names(module.Odd)) == ["metadata", "spec", "key_"]
    assert list(wire_names(module.OddSpec)) == ["pod_cidr_2", "by_name"]
    assert as_kind(imported(generate(OURS[:1], "--fields=metadata")).Odd).metadata_only


def test_versions_and_namesakes(generate, imported):
    several = crd("Twin", fields())
    [stored] = several["spec"]["versions"]
    several["spec"]["versions"] = [stored | {"name": "v2", "storage": False}, stored]
    assert as_kind(imported(generate([several])).Twin).version == "v1"
    assert as_kind(imported(generate([several], "--version=v2")).Twin).version == "v2"
    both = [several, crd("Twin", fields(), group="other.io")]
    assert as_kind(imported(generate(both)).OtherIoTwin).name == "Twin"
    assert as_kind(imported(generate(both, "twins.other.io")).Twin).group == "other.io"
    assert "twins.other.io" in generate(both, "twin", status=2)


@pytest.mark.parametrize(
    ("crds", "words", "cause"),
    [
        pytest.param([], [], "give -f", id="nothing"),
        pytest.param([{"apiVersion": "v1", "kind": "Pod"}], [], "no CustomResourceD", id="no-crd"),
        pytest.param([OURS[0] | {"apiVersion": "a/v1beta1"}], [], "only CRDs of", id="old-crd"),
        pytest.param([crd("A", listed([TEXT]))], [], "openAPIV3Schema.items", id="malformed"),
        pytest.param([crd("A", TEXT), crd("A", KEEP)], [], "second, different", id="twice"),
        pytest.param(OURS[:1], ["Od"], 'did you mean "Odd"', id="kind"),
        pytest.param(OURS[:1], ["--version=v9"], "may be: v1", id="version"),
        pytest.param(OURS[:1], ["--fields=spec.ration"], 'did you mean "ratio"', id="field"),
        pytest.param(OURS[:1], ["--fields=spec.ratio.x"], 'has no field "x"', id="below-a-value"),
    ],
)
def test_mistakes(generate, crds, words, cause):
    [line] = generate(crds, *words, status=2).splitlines()
    assert cause in line


async def test_from_a_cluster(generate, imported, control_plane, client, namespace):
    control_plane.install_crds(crd("Live", fields(spec=ODD_SPEC)))

    def published():
        with contextlib.suppress(RequestFailed):
            return "Live" in str(control_plane.request("GET", f"/openapi/v3/apis/{GROUP}/v1"))

    await eventually(published, timeout=60)
    # This user has no role, and so may not read CRDs.
    flag = f"--kubeconfig={control_plane.kubeconfig_for('replica-a')}"

    def run(*words, status=0):
        return asyncio.to_thread(generate, [], flag, *words, status=status)

    module = imported(await run("Live", "svc", "customresourcedefinitions"))
    assert set(ODD_KEYS) <= set(wire_names(module.LiveSpec).values())
    service = await client.get(module.Service, "kubernetes", "default")
    assert service.spec.cluster_ips == [service.spec.cluster_ip]
    assert service.spec.ports[0].target_port == control_plane.port
    stored = await client.get(module.CustomResourceDefinition, f"lives.{GROUP}")
    assert stored.spec.names.kind == "Live"
    module = imported(await run("Node", "--fields=status.capacity"))
    assert module.NodeStatus.__annotations__ == {"capacity": dict[str, netctl.Quantity] | None}
    assert as_kind(imported(await run("events")).Event).group == ""
    assert 'did you mean "Node"' in await run("Nod", status=2)
