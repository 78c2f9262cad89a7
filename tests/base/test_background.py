import asyncio

import pytest

from tests.helpers.sidecar import PATIENCE_SECONDS
from voice_context._base.background import is_set_within


async def test_a_cancellation_that_arrives_as_a_wait_ends_is_kept():
    event = asyncio.Event()
    waiting = asyncio.create_task(is_set_within(event, PATIENCE_SECONDS))
    for _ in range(3):  # Until it waits, also if it does so through a task of its own.
        await asyncio.sleep(0)
    event.set()
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
