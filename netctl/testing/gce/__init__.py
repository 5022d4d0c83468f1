"""A Google Cloud emulator on loopback, which the real Google client talks to."""

from netctl.testing.gce.emulator import GceEmulator
from netctl.testing.gce.protocol import ERROR_SHAPES, Exchange, Hangup

__all__ = ["ERROR_SHAPES", "Exchange", "GceEmulator", "Hangup"]
