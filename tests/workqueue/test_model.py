"""The workqueue against a slow and obvious model of it."""

import random

import pytest

from netctl import WorkQueue
from netctl.testing import FakeClock


class Model:
    def __init__(self):
        self.ready, self.arrivals = {}, []  # by age, and by arrival at the present priority
        self.held, self.again, self.timers = {}, {}, {}
        self.now = self.turns = 0

    def add(self, key, priority):
        priority = max(priority, self.timers.pop(key, (0, priority))[1])
        if key in self.held:
            self.again[key] = max(priority, self.again.get(key, priority))
        elif key not in self.ready or priority > self.ready[key]:
            self.ready[key] = priority
            self.arrivals = [*(other for other in self.arrivals if other != key), key]

    def add_after(self, key, delay, priority):
        if delay <= 0 or key in self.ready or key in self.again:
            return self.add(key, priority)
        due, higher = self.timers.get(key, (self.now + delay, priority))
        self.timers[key] = min(due, self.now + delay), max(priority, higher)
        return None

    def advance(self, seconds):
        self.now += seconds
        for key, (due, priority) in sorted(self.timers.items(), key=lambda item: item[1]):
            if due <= self.now:
                self.add(key, priority)

    def get(self):
        self.turns += 1
        key = max(self.arrivals, key=self.ready.get) if self.turns % 10 else next(iter(self.ready))
        self.arrivals.remove(key)
        self.held[key] = self.ready.pop(key)
        return key

    def done(self, key):
        del self.held[key]
        if key in self.again:
            self.add(key, self.again.pop(key))


@pytest.mark.parametrize("seed", range(10))
async def test_the_queue_does_what_the_model_does(seed):
    chance, clock, model = random.Random(seed), FakeClock(), Model()
    queue = WorkQueue(clock=clock)
    for _ in range(3000):
        key, priority = chance.randrange(12), chance.choice([-100, 0, 0, 3, 4])
        match chance.choice(["add", "after", "get", "get", "done", "done", "advance"]):
            case "add":
                queue.add(key, priority)
                model.add(key, priority)
            case "after":
                delay = chance.uniform(-1, 20)
                queue.add_after(key, delay, priority)
                model.add_after(key, delay, priority)
            case "get" if model.ready:
                assert await queue.get() == model.get()
            case "done" if model.held:
                key = chance.choice(list(model.held))
                queue.done(key)
                model.done(key)
            case "advance":
                clock.advance(1)
                model.advance(1)
        assert (len(queue), queue.idle) == (len(model.ready), not (model.ready or model.held))
