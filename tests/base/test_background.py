import asyncio
import threading
from concurrent.futures import wait
from functools import partial

import pytest

from tests.helpers.sidecar import PATIENCE_SECONDS
from voice_context._base import background
from voice_context._base.background import Pool, TryAgain, is_set_within


async def test_a_cancellation_that_arrives_as_a_wait_ends_is_kept():
    event = asyncio.Event()
    waiting = asyncio.create_task(is_set_within(event, PATIENCE_SECONDS))
    for _ in range(3):  # Until it waits, also if it does so through a task of its own.
        await asyncio.sleep(0)
    event.set()
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting


def test_jobs_that_wait_to_try_again_hold_no_thread_and_keep_their_order():
    pool, is_back = Pool("test", threads=1, stuck_seconds=0.1), threading.Event()
    done = []

    def write(name):
        if not is_back.is_set():
            raise TryAgain
        done.append(name)

    jobs = [pool.submit(partial(write, (n, k)), lane=n) for n in range(50) for k in range(2)]
    assert pool.submit(lambda: "not held up").result(PATIENCE_SECONDS) == "not held up"
    assert sum(each.name == "voice-context-test" for each in threading.enumerate()) < 10
    is_back.set()
    assert not wait(jobs, PATIENCE_SECONDS).not_done
    assert all(done.index((n, 0)) < done.index((n, 1)) for n in range(50))


def test_a_busy_process_adds_threads_one_at_a_time_and_only_when_long_stuck(monkeypatch):
    looks, go_on, release = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def is_busy_for(seconds):
        if seconds != 0.25:  # Another pool's.
            return real(seconds)
        looks.release()
        return go_on.acquire()

    real = background._is_busy_for
    monkeypatch.setattr(background, "_is_busy_for", is_busy_for)
    pool, begun = Pool("busy", threads=4, stuck_seconds=0.25), threading.Semaphore(0)
    for _ in range(4):
        pool.submit(lambda: (begun.release(), release.wait()))
        begun.acquire()
    jobs, threads = [pool.submit(release.wait) for _ in range(20)], []
    for _ in range(5):
        looks.acquire()
        threads.append(pool._threads)
        go_on.release()
    release.set()
    go_on.release(1_000)
    assert all(job.result() for job in jobs) and threads == [4, 4, 4, 4, 5]
