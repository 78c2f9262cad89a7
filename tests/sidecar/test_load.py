"""When a sidecar takes no more calls. Time and CPU are told here, not measured."""

import asyncio
import resource
from itertools import groupby
from types import SimpleNamespace

import pytest

from voice_context._base import descriptors
from voice_context._sidecar.access import Unready
from voice_context._sidecar.interpreter import Collector
from voice_context._sidecar.line import Line
from voice_context._sidecar.load import FEW_CALLS, Clocks, Load


class Core:
    """One on which a call takes `cost` of the loop's time, and two descriptors."""

    def __init__(self, cost=0.005, descriptors=10**6):
        self.calls, self.cost = 0, cost
        self._wall = self._process = self._loop = 1_000.0
        clocks = Clocks(lambda: self._wall, lambda: self._process, lambda: self._loop)
        self.load = Load(lambda: self.calls, clocks, lambda: descriptors - 2 * self.calls)

    def offer(self, calls):
        """How many of them are admitted."""
        before = self.calls
        for _ in range(calls):
            self.calls += not self.load.why_full()
        return self.calls - before

    def run(self, seconds, *, on_loop=0, in_background=0, late=0):
        for _ in range(round(seconds * 4)):
            share = min(self.calls * self.cost + on_loop, 1)
            self._wall += (passed := 0.25 + late)
            self._loop += share * passed
            self._process += (share + in_background) * passed
            self.load.tick(0.25)


def test_a_burst_is_cut_short_before_any_cpu_shows():
    core = Core()
    assert 50 < core.offer(520) < 120
    assert "another sidecar" in core.load.why_full()


@pytest.mark.parametrize("cost", [0.001, 0.005, 0.012])
def test_it_fills_up_to_what_calls_really_cost_and_stays_there(cost):
    core, readiness = Core(cost), []
    for _ in range(1_200):
        core.offer(1)
        core.run(0.25)
        readiness.append(core.load.why_full() is None)
    assert 0.5 < core.calls * cost < 0.7
    assert [is_ready for is_ready, _ in groupby(readiness)] == [True, False]


def test_a_burst_of_cheap_calls_is_soon_followed_by_more():
    core = Core(cost=0.001)
    core.offer(520)
    core.run(6)
    assert core.offer(50) == 50


def test_it_is_ready_again_when_calls_end_but_not_for_each_one():
    core = Core(cost=0.006)
    core.offer(520)
    core.run(10)
    core.calls -= 2
    core.run(5)
    assert core.load.why_full()
    core.calls -= 30
    assert core.load.why_full() is None


def test_late_frames_make_it_unready_without_flapping():
    core = Core(cost=0.002)
    core.offer(60)
    core.run(4, late=0.05)
    for _ in range(8):
        assert core.load.why_full()
        core.run(3, late=0.012)
        assert core.load.why_full()
        core.run(3, late=0.03)
    core.run(4)
    assert core.load.why_full() is None


@pytest.mark.parametrize("trouble", [{"on_loop": 1}, {"in_background": 1}, {"late": 2}])
def test_a_few_calls_are_never_refused_for_cpu(trouble):
    core = Core()
    for _ in range(FEW_CALLS):
        core.run(5, **trouble)
        assert core.offer(1)


def test_neither_a_spike_nor_background_work_refuses_one_of_many():
    core = Core()
    core.offer(60)
    core.run(5)
    core.run(1.5, on_loop=1)
    assert core.offer(1)
    core.run(5)
    core.run(0.25, late=30)
    assert core.offer(1)
    core.run(60, in_background=1)
    assert core.offer(1)
    assert core.load.share > 1


def test_calls_are_refused_before_descriptors_run_out():
    core = Core(cost=0.0001, descriptors=1_000)
    for _ in range(200):
        core.offer(3)
        core.run(1)
    assert 200 < core.calls <= 400
    assert "EMFILE" in core.load.why_full()
    core.calls = 200
    core.run(1)
    assert core.load.why_full() is None


def test_it_raises_the_limit_on_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (low := min(limits[0], 1_024) - 1, limits[1]))
        Load(lambda: 0)
        assert descriptors.limit() > low
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(("behind", "seconds"), [(0, 3), (20, 6)])
async def test_a_crowd_is_admitted_in_turn_and_refusals_hold_nobody_up(
    monkeypatch, behind, seconds
):
    now, turns = 1_000.0, []

    async def sleep(seconds):
        nonlocal now
        now += seconds
        await yield_once(0)

    async def call():
        await line.wait()
        if len(turns) < 100:
            line.begins(behind)
        turns.append(now)

    line, yield_once = Line(), asyncio.sleep
    monkeypatch.setattr("voice_context._sidecar.line.time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(asyncio, "sleep", sleep)
    outcomes = await asyncio.gather(*(call() for _ in range(300)), return_exceptions=True)
    assert turns[4] == 1_000 and int(turns[99]) == 1_000 + seconds
    assert turns[-1] == pytest.approx(turns[100])
    assert 200 <= len(turns) < 220 and isinstance(outcomes[-1], Unready)


async def test_without_calls_it_seldom_wakes(monkeypatch):
    pauses, calls = [], 0

    async def sleep(seconds):
        pauses.append(seconds)
        raise asyncio.CancelledError

    with monkeypatch.context() as patched:
        patched.setattr(asyncio, "sleep", sleep)
        for calls in (0, 1):
            with pytest.raises(asyncio.CancelledError):
                await Load(lambda calls=calls: calls).follow()
    assert pauses[0] >= 2 > 0.5 > pauses[1]


def test_a_full_collection_waits_for_no_calls_or_for_lasting_growth():
    size, collections = 100, []
    collector = Collector(lambda: size, lambda: collections.append(size))
    for size, looks in ((150, 1_000), (900, 20), (150, 1), (900, 230)):  # noqa: B007
        for _ in range(looks):
            collector.look(has_calls=True)
    assert not collections
    for _ in range(1_000):
        collector.look(has_calls=True)
    size = 1_000
    for _ in range(5):
        collector.look(has_calls=False)
    assert collections == [900, 1_000]
