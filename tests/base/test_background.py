import asyncio
import threading
from concurrent.futures import wait
from functools import partial

import pytest

from tests.helpers.sidecar import PATIENCE_SECONDS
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
