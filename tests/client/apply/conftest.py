import pytest

from tests.support.informers import follow, gizmos  # noqa: F401 - fixtures


@pytest.fixture
def sent(relay):
    """Gives the methods of the requests about single objects since it was last called."""

    def take():
        writes = [
            r.method
            for r in relay.requests
            if "/namespaces/" in r.path and not (r.method == "GET" and r.query)
        ]
        relay.requests.clear()
        return writes

    return take


@pytest.fixture
def controller(follow):  # noqa: F811 - the fixture
    """`await controller(kind)` gives a controller's client, as after a start, and its cache."""

    async def start(kind, name="one", alone=True, **options):
        informer = (followed := await follow(kind, **options)).informer
        return followed.client.for_controller(name, alone=alone, caches=[informer]), informer

    return start
