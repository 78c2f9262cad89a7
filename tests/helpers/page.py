"""Serve the page to a synchronous test, and do on it what a person does."""

import asyncio
import queue
import threading
from contextlib import closing, contextmanager

from tests.helpers.sidecar import PATIENCE_SECONDS, in_process
from voice_context._api.coding_agent import AgentMemory


@contextmanager
def serving(ctx, **options):
    started, stop = queue.Queue(), threading.Event()

    async def serve():
        async with in_process(ctx, **options) as sidecar:
            started.put(sidecar)
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield started.get(timeout=PATIENCE_SECONDS)
    finally:
        stop.set()
        thread.join()


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def close(page):
    page.get_by_role("button", name="Close", exact=True).click()


def show_list(page, name):
    page.locator("#tabs").get_by_text(name).click()


def agent_reports(state, name, *status, agent="claude", **details):
    with closing(AgentMemory(str(state), name, agent)) as memory:
        memory.status.set(name, *status, **details)


def inject(call):
    injection = call.injector.next_injection()
    call.injector.confirm(injection)
    return injection


def events(ctx):
    ctx._memory.activity.flush()
    return ctx._memory.store.events(0, 10_000)


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
