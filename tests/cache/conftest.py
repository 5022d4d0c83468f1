from tests.support.informers import follow, gizmos, relayed  # noqa: F401 - fixtures
