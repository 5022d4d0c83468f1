from datetime import UTC, datetime

import pytest
from kubernetes.client.models import V1ServiceStatus

from netctl import Status, set_condition
from netctl.api.codec import dump, load
from netctl.api.conditions import OneTransition, observed_generation

LONG_AGO = "2020-01-01T00:00:00Z"
READY = {
    "type": "Ready",
    "status": "True",
    "reason": "Up",
    "message": "",
    "lastTransitionTime": LONG_AGO,
}
OTHER = READY | {"type": "Other"}


@pytest.fixture(params=["model", "kubernetes", "dict"])
def status(request):
    value = {"conditions": [dict(READY), dict(OTHER)]}
    if request.param == "kubernetes":
        return V1ServiceStatus.model_validate(value)
    return load(value, Status) if request.param == "model" else value


def test_the_time_stays_while_the_status_does(status):
    set_condition(status, "Ready", True, reason="StillUp", message="m")
    assert dump(status)["conditions"] == [READY | {"reason": "StillUp", "message": "m"}, OTHER]


@pytest.mark.parametrize(("value", "spelled"), [(False, "False"), (None, "Unknown")])
def test_the_time_moves_with_the_status(status, value, spelled):
    began = datetime.now(UTC).replace(microsecond=0)
    set_condition(status, "Ready", value, reason="Down")
    ready, other = dump(status)["conditions"]
    assert (ready["status"], other) == (spelled, OTHER)
    assert datetime.fromisoformat(ready["lastTransitionTime"]) >= began
    assert "." not in ready["lastTransitionTime"]


def test_a_new_condition_goes_last_with_the_generation_and_a_message_that_fits(status):
    token = observed_generation.set(7)
    set_condition(status, "New", True, reason="R", message="x" * 40_000)
    observed_generation.reset(token)
    *others, new = dump(status)["conditions"]
    assert (others, new["observedGeneration"], len(new["message"])) == ([READY, OTHER], 7, 32768)


def test_a_new_condition_has_the_message_that_schemas_require():
    status = {}
    set_condition(status, "Ready", True, reason="Up")
    assert status["conditions"][0]["message"] == ""


def test_an_empty_message_that_the_server_left_out_is_no_change():
    stored = {"conditions": [{key: value for key, value in READY.items() if value}]}
    for status in load(stored, Status), dump(stored):
        set_condition(status, "Ready", True, reason="Up")
        assert dump(status) == stored


def test_a_condition_that_ends_a_block_as_it_began_keeps_its_time(status):
    with OneTransition():
        set_condition(status, "Ready", False, reason="Checking", message="wait")
        set_condition(status, "Ready", True, reason="Up")
    assert dump(status)["conditions"] == [READY, OTHER]


def test_a_message_is_cut_by_bytes_and_between_characters(status):
    set_condition(status, "Ready", True, reason="Up", message="x" + "é" * 40_000)
    assert dump(status)["conditions"][0]["message"] == "x" + "é" * 16_383


def test_a_condition_that_the_caller_holds_stays_as_it_was():
    status = load({"conditions": [READY]}, Status)
    old = status.condition("Ready")
    status.set_condition("Ready", False, reason="Down")
    assert (old.status, status.condition("Ready").status) == ("True", "False")
