"""An emulator whose whole traffic is checked against Google's discovery documents."""

from contextlib import contextmanager

from netctl.testing.gce import GceEmulator
from netctl.testing.gce.discovery import reply_faults, request_faults


@contextmanager
def checked_emulator(**options):
    """Run an emulator, and fail at the end if any request or reply broke the documents."""
    exchanges = []
    with GceEmulator(**options) as gce:
        gce.after_call = exchanges.append
        yield gce
    assert [fault for call in exchanges for fault in faults_in(call)] == []


def faults_in(call):
    return [] if call.api == "metadata" else [*request_faults(call), *reply_faults(call)]
