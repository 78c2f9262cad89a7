"""What memory adds to a Pipecat turn: python -m benchmarks.pipecat_turn LOCOMO_FOLDER

A real pipeline with an instant LLM. The delay runs from the end of the user's speech to the LLM's
request.
"""

import time
from contextlib import asynccontextmanager

from benchmarks import turns
from tests.helpers import pipecat_call


class InstantLLM(pipecat_call.TextModel):
    def snapshot(self, context):
        return context.get_messages()[-1:]


@asynccontextmanager
async def calling(ctx, compact):
    async def turn(words):
        await call.start_turn()
        start = time.perf_counter()
        await call.end_turn(words)
        await call.reply()
        assert not ctx or turns.PENDING in llm.requests[-1].block
        return llm.requests[-1].at - start

    llm = InstantLLM()
    async with pipecat_call.calling(ctx, llm, compact=compact) as call:
        yield turn


if __name__ == "__main__":
    turns.main(calling, __doc__)
