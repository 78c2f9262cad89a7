"""One census for all the operators of a sidecar, kept for as long as any of them looks."""

import asyncio
from collections.abc import Callable

from voice_context._api.context import VoiceContext
from voice_context._api.parts import parts_of
from voice_context._api.people import Census
from voice_context._base.background import Workers
from voice_context._base.records import Json

_WORK_SECONDS = 0.2
_KEPT_SECONDS = 600  # Then the name of someone who was erased has left this process too.

_kept: dict[Workers, tuple[Census, asyncio.TimerHandle]] = {}
"""By the workers, of which each sidecar has its own."""


async def ask_census(context: VoiceContext, question: Callable[[Census], Json]) -> Json:
    """Each question takes the round a little further. However many ask, they take one thread."""
    workers = parts_of(context).workers
    census, timer = _kept.get(workers) or (Census(context), None)
    if timer:
        timer.cancel()
    _kept[workers] = (
        census,
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, _kept.pop, workers),
    )

    def answer() -> Json:
        census.go_round(_WORK_SECONDS)
        return question(census)

    return await asyncio.wrap_future(workers.reads.submit(answer, census))
