"""Kubernetes objects as plain data. Nothing here does I/O."""
