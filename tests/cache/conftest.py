from tests.support.informers import follow, gizmos  # noqa: F401 - fixtures
