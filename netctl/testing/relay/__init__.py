"""A relay in front of the API server, which injects faults."""
