from typing import Annotated, Literal

import msgspec
import pytest

import netctl
from netctl.cli.dev.scenario import sample_of
from netctl.cli.dev.view.tree import Failure, Node, Summary, at_rest, forest, summary_of
from netctl.runtime.manifests import crd_for
from netctl.runtime.status.report import ControllerReport, Report


def thing(name, *owners, **rest):
    metadata = {"name": name, "uid": name, "ownerReferences": [{"uid": uid} for uid in owners]}
    return {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata, **rest}


def outline(nodes):
    return {node.name.removeprefix("Thing/"): outline(node.children) for node in nodes}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([thing("a"), thing("x", "a"), thing("y")], {"a": {"x": {}}}, id="owned"),
        pytest.param([thing("b", "a"), thing("a")], {"a": {"b": {}}}, id="root-owns-root"),
        pytest.param([thing("a", "b"), thing("b", "a")], {"a": {"b": {}}}, id="circle"),
        pytest.param(
            [thing("a"), thing("b"), thing("x", "a", "b")], {"a": {"x": {}}, "b": {}}, id="shared"
        ),
    ],
)
def test_each_object_shows_once_under_its_owner(objects, expected):
    def is_root(obj):
        return obj["metadata"]["name"] in "ab"

    assert outline(forest(objects, is_root, summary_of, {})) == expected


def test_a_failing_key_shows_even_without_its_object():
    [node] = forest([], bool, summary_of, {"Thing/gone": Failure("KeyError", 3)})
    assert (node.name, node.obj, node.troubled) == ("Thing/gone", None, True)


@pytest.mark.parametrize("status", [None, "up", {"conditions": "none"}, {"conditions": [1, {}]}])
def test_a_status_of_any_form_is_no_condition(status):
    assert summary_of(thing("a", status=status)) == Summary("")


@pytest.mark.parametrize(
    ("states", "report", "unchanged_for", "expected"),
    [
        pytest.param(["ready", ""], {}, 0, True, id="all-well"),
        pytest.param(["ready"], {"busy": "reconciling"}, 60, False, id="busy"),
        pytest.param(["unready", "waiting"], {}, 60, False, id="rolling-out"),
        pytest.param(["unready"], {}, 4.9, False, id="unready-for-now"),
        pytest.param(["unready"], {}, 5, True, id="unready-for-good"),
        pytest.param(["unready"], {"timer": 9}, 60, False, id="polled"),
        pytest.param(["failed", "waiting"], {}, 1, True, id="failed"),
    ],
)
def test_when_waiting_ends(states, report, unchanged_for, expected):
    nodes = [Node("Thing/a", None, Summary(state)) for state in states]
    controller = ControllerReport(name="c", group="", kind="Thing", next_timer=report.get("timer"))
    found = Report(name="m", busy=report.get("busy", ""), controllers=[controller])
    assert at_rest(nodes, found, unchanged_for) is expected


def test_a_made_up_object_fits_its_model():
    class Spec(netctl.Model):
        tier: Literal["gold", "tin"]
        port: Annotated[int, netctl.Meta(gt=1023)]
        code: Annotated[str, netctl.Meta(max_length=2)]
        hosts: Annotated[list[str], netctl.Meta(min_length=1)]
        extra: dict[str, str]
        optional: str = "unset"

    class Made(netctl.Resource, api_version="example.com/v1", crd=True):
        spec: Spec

    made = msgspec.convert(sample_of(crd_for(Made))["spec"], Spec)
    assert made == Spec(tier="gold", port=1024, code="sa", hosts=["sample"], extra={})
