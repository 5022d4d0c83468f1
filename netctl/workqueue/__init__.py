"""A queue of keys with de-duplication, priorities, delays and back-off. No Kubernetes in here."""
