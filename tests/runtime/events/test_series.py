import pytest
from hypothesis import given
from hypothesis import strategies as st

from netctl.runtime.events.series import (
    COMBINED,
    EventSettings,
    ObjectReference,
    SeriesTable,
    Topic,
    cut_note,
)
from netctl.testing import FakeClock

TOPIC = Topic(ObjectReference("v1", "Node", "a", None, "uid"), "Warning", "Broken")


class Table:
    """A table whose writes succeed at once, and are noted as (note, count)."""

    def __init__(self, **settings):
        self.clock, self.writes = FakeClock(), []
        self.table = SeriesTable(EventSettings(**settings), self.clock, self._write)

    def _write(self, series):
        series.written = series.count
        self.writes.append((series.note, series.count))

    def add(self, note="note", topic=TOPIC, action="Reconcile"):
        self.table.add(topic, action, note)

    def wait(self, seconds):
        self.clock.advance(seconds)
        self.table.sweep()


@given(st.integers(1015, 1025), st.text())
def test_a_note_is_cut_to_the_most_whole_characters_that_fit(padding, tail):
    note = "a" * padding + tail
    cut = cut_note(note)
    assert note.startswith(cut)
    assert len(cut.encode()) <= 1024
    assert cut == note or len(note[: len(cut) + 1].encode()) > 1024


def test_a_lone_surrogate_does_not_spoil_a_note():
    assert cut_note("a\udc80") == "a?"


def test_a_series_is_written_at_two_then_half_hourly_and_when_it_ends():
    table = Table()
    for _ in range(5):
        table.add()
    for _ in range(29):
        table.wait(60)
        table.add()
    assert table.writes == [("note", 1), ("note", 2)]
    table.wait(60)
    assert table.writes[2:] == [("note", 34)]
    table.add()
    table.wait(359)
    assert len(table.writes) == 3
    table.wait(1)
    table.add()
    assert table.writes[3:] == [("note", 35), ("note", 1)]


def test_a_series_ends_even_if_no_sweep_saw_it():
    table = Table()
    for _ in range(3):
        table.add()
    table.clock.advance(360)
    table.add()
    assert [count for _, count in table.writes] == [1, 2, 3, 1]


def test_a_single_event_is_written_once():
    table = Table()
    table.add()
    table.wait(3600)
    assert table.writes == [("note", 1)]


@pytest.mark.parametrize(
    "difference",
    [
        {"note": "other"},
        {"action": "Other"},
        {"topic": TOPIC._replace(type="Normal")},
        {"topic": TOPIC._replace(reason="Other")},
        {"topic": TOPIC._replace(regarding=TOPIC.regarding._replace(uid="other"))},
    ],
)
def test_any_difference_starts_another_event(difference):
    table = Table()
    table.add()
    table.add(**difference)
    assert [count for _, count in table.writes] == [1, 1]


def test_notes_fold_from_the_tenth_until_a_long_gap():
    table = Table()
    for number in range(1, 10):
        table.add(str(number))
        table.wait(599)
    for number in range(10, 20):
        table.add(str(number))
    assert table.writes[8:] == [("9", 1), (COMBINED + "10", 1), (COMBINED + "10", 2)]
    table.wait(600)
    table.add("20")
    assert table.writes[11:] == [(COMBINED + "10", 10), ("20", 1)]


def test_a_full_table_settles_and_forgets_the_least_recent():
    table = Table(table_size=2)
    for reason in "aaabc":
        table.add(reason, TOPIC._replace(reason=reason))
    assert table.writes == [("a", 1), ("a", 2), ("b", 1), ("c", 1), ("a", 3)]
    assert len(table.table._series) == len(table.table._histories) == 2
