"""Connections, retries and streams."""
