"""`demo --page`: a temporary sidecar, with the story played into it."""

import asyncio
import sys
import threading
import webbrowser
from contextlib import closing, suppress

from voice_context._cli.page_story import PageStory
from voice_context._sidecar.server import new_event_loop, running, stop_on_signals

_SHORTEST_PAUSE_SECONDS = 0.05  # The story's end is a loop.


def play_into_page(pace: float) -> None:
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_play(max(pace, _SHORTEST_PAUSE_SECONDS)))


async def _play(pace: float) -> None:
    stop, story = stop_on_signals(), PageStory()
    with story.stage() as ctx, closing(story.steps(ctx)) as steps:
        story.set_scene(ctx)
        async with running(ctx, port=0) as sidecar:
            print(f"The forgotten draft is playing at {sidecar.url}")
            print("The talk is scripted, and your own state is not touched. Ctrl+C stops it.\n")
            sys.stdout.flush()
            if sys.stdout.isatty():
                # On a thread, as some ways of opening a browser return only when it closes.
                threading.Thread(target=webbrowser.open, args=[sidecar.url], daemon=True).start()
            while not await _is_set_within(stop, pace):
                if (step := await asyncio.to_thread(next, steps)).text:
                    print(f"{step.minute:3} min  {step.text.removesuffix(':')}", flush=True)


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
