"""Informers: list and watch, a store with indexes, listers, and handlers of changes."""
