"""Probes, the metrics endpoint and the event loop's watchdog."""
