"""One async API client: configuration, transport, errors, discovery and patches."""
