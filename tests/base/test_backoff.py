from netctl.base.backoff import Backoff


def test_the_wait_doubles_up_to_the_cap():
    assert [Backoff(1, 5).delay(n) for n in (0, 1, 2, 3, 10**6)] == [1, 2, 4, 5, 5]


def test_jitter_only_lengthens():
    delays = {Backoff(1, 4, jitter=0.5).delay(9) for _ in range(50)}
    assert len(delays) > 1
    assert all(4 <= delay <= 6 for delay in delays)
