import pytest
from prometheus_client.parser import text_string_to_metric_families

from netctl import Registry
from netctl.base.metrics import POWERS_OF_TEN


def test_the_text_format():
    registry = Registry()
    registry.counter("runs_total", "Runs.", ["result"]).labels("ok").value += 2
    registry.counter("runs_total", "Runs.", ["result"]).labels("error")
    registry.gauge("depth", "Depth.").read_with("owner", lambda: {(): 7})
    histogram = registry.histogram("seconds", "Time.", [], [0.5, 1.0]).labels()
    for value in 0.5, 1, 3:
        histogram.observe(value)
    assert registry.render().decode().splitlines() == [
        "# HELP runs_total Runs.",
        "# TYPE runs_total counter",
        'runs_total{result="ok"} 2.0',
        'runs_total{result="error"} 0.0',
        "# HELP depth Depth.",
        "# TYPE depth gauge",
        "depth 7.0",
        "# HELP seconds Time.",
        "# TYPE seconds histogram",
        'seconds_bucket{le="0.5"} 1.0',
        'seconds_bucket{le="1"} 2.0',
        'seconds_bucket{le="+Inf"} 3.0',
        "seconds_sum 4.5",
        "seconds_count 3.0",
    ]


def test_bounds_are_spelled_as_go_spells_them_and_lose_no_digit():
    registry = Registry()
    registry.histogram("h", "", [], [*POWERS_OF_TEN, 2**20]).labels()
    bounds = " ".join(s.labels["le"] for s in next(registry.collect()).samples if s.labels)
    assert bounds == "1e-08 1e-07 1e-06 1e-05 0.0001 0.001 0.01 0.1 1 10 100 1000 1048576 +Inf"


def test_a_label_stays_text():
    registry, text = Registry(), 'a"}\\\n# b'
    registry.gauge("g", "", ["x"]).labels(text)
    (family,) = text_string_to_metric_families(registry.render().decode())
    assert family.samples[0].labels == {"x": text}


def test_wrong_labels_fail_their_caller_and_not_the_scrape():
    registry = Registry()
    with pytest.raises(ValueError, match="has the labels"):
        registry.gauge("g", "G.", ["x"]).labels("a", "b")
    assert registry.render() == b"# HELP g G.\n# TYPE g gauge\n"


def test_recording_as_in_prometheus_client():
    registry = Registry()
    runs = registry.counter("runs", "Runs.", ["code", "verb"])
    runs.labels(200, "GET").inc()
    runs.labels(verb="GET", code="200").inc(2)
    registry.counter("drops", "Drops.", exact=True).inc()
    assert registry.value("drops") == 1
    depth = registry.gauge("depth", "Depth.")
    depth.set(5)
    depth.inc(-1)
    depth.dec()
    seconds = registry.histogram("seconds", "Time.")
    seconds.observe(0.3)
    with seconds.time():
        pass
    assert registry.value("runs_total", code="200", verb="GET") == 3
    assert registry.value("depth") == 3
    assert registry.value("seconds_count") == 2
    with pytest.raises(ValueError, match="only go up"):
        runs.labels(200, "GET").inc(-1)
    runs.remove(200, "GET")
    assert registry.value("runs_total", code="200", verb="GET") is None


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        pytest.param(lambda r: r.counter("my-runs", ""), "name of a metric", id="dash"),
        pytest.param(lambda r: r.counter("", ""), "name of a metric", id="empty"),
        pytest.param(lambda r: r.gauge("g", "", ["a.b"]), "cannot be a label", id="label"),
        pytest.param(lambda r: r.gauge("g", "", ["__a"]), "cannot be a label", id="reserved"),
        pytest.param(lambda r: r.gauge("g", "", ["a", "a"]), "distinct", id="twice"),
        pytest.param(lambda r: r.gauge("g", "", "kind"), "a list", id="text-for-a-list"),
        pytest.param(lambda r: r.histogram("h", "", ["le"]), "buckets", id="le"),
        pytest.param(lambda r: r.histogram("h", "", [], [2, 1]), "increase", id="bounds"),
        pytest.param(lambda r: r.gauge("taken", ""), "clashes", id="other-type"),
        pytest.param(lambda r: r.gauge("taken_sum", ""), "clashes", id="a-histograms-sample"),
        pytest.param(lambda r: r.histogram("taken", "", ["a"]), "clashes", id="other-labels"),
    ],
)
def test_a_bad_declaration_is_refused(declare, cause):
    registry = Registry()
    registry.histogram("taken", "")
    with pytest.raises(ValueError, match=cause):
        declare(registry)
