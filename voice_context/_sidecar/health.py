"""What a load balancer and a monitor may ask. No answer holds words, names or tokens."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from voice_context._api.parts import Parts
from voice_context._base import measures
from voice_context._base.background import on_own_thread
from voice_context._base.errors import StoreError
from voice_context._base.problems import Problem
from voice_context._sidecar.access import HEALTH_PATH, READY_PATH, Access, TurnedAway
from voice_context._sidecar.calls import Calls, Way

METRICS_PATH = "/metrics"

_FRESH_SECONDS = 1  # Anyone may ask, so the store is not asked more often.
_SILENT_SECONDS = 2  # Without an answer for this long, the store counts as down.
_PROBE_SECONDS = 0.1  # A load balancer must not take a silent database for a silent sidecar.
_BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 3)
_COUNTERS: dict[measures.Measure, tuple[str, str]] = {
    "calls_ended": ("way", "Calls that have ended."),
    "calls_refused": ("status", "Calls that the sidecar or the provider refused."),
    "problems": ("code", "Times that we went on with less than full memory."),
    "injected_tokens": ("kind", "Tokens that voice models were sent."),
    "model_requests": ("outcome", "Requests to the background model."),
    "model_tokens": ("part", "The background model's tokens, by our own estimate."),
    "model_seconds": ("outcome", "Time spent waiting for the background model."),
}


class _StoreProbe:
    """It asks only when it is asked, so an idle sidecar stays idle."""

    def __init__(self, own: Parts) -> None:
        self._version = own.memory.store.backend.version
        self._asking: asyncio.Future[bool] | None = None
        self._asked_at, self._was_up = 0.0, True

    async def is_up(self, seconds: float) -> bool:
        asking = self._asking
        if asking is None or (asking.done() and self._age() >= _FRESH_SECONDS):
            self._asking = asking = asyncio.wrap_future(on_own_thread(self._ask, "probe"))
            self._asked_at = time.monotonic()
        await asyncio.wait([asking], timeout=max(min(seconds, _SILENT_SECONDS - self._age()), 0))
        if asking.done():
            self._was_up = asking.result()
        elif seconds >= _SILENT_SECONDS or self._age() >= _SILENT_SECONDS:
            self._was_up = False
        return self._was_up

    def _age(self) -> float:
        return time.monotonic() - self._asked_at

    def _ask(self) -> bool:
        try:
            self._version()
        except StoreError:
            return False
        return True


class Health:
    def __init__(self, own: Parts, calls: Calls, access: Access) -> None:
        self._calls, self._access, self._store = calls, access, _StoreProbe(own)
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        ours: dict[str, Any] = {"namespace": "voice_context", "registry": registry}

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, **ours)

        self._counters = {
            name: Counter(name, meaning, [label], **ours)
            for name, (label, meaning) in _COUNTERS.items()
        }
        self._added = Histogram(
            "added_seconds", "How long a call waited for us.", ["to"], buckets=_BUCKETS, **ours
        )
        self._store_up = gauge("store_up", "1 if the database or the directory answers.")
        gauge("ready", "1 if new calls are taken.").set_function(lambda: not calls.why_unready())
        gauge("load", "The share of one core in use.").set_function(lambda: calls.load.share)
        waiting = gauge("turns_waiting", "Turns that are not yet stored.")
        waiting.set_function(lambda: calls.keeper.waiting)
        live = gauge("calls", "Live calls.", "way")
        for way in get_args(Way):
            live.labels(way).set_function(partial(calls.count, way))
            self._counters["calls_ended"].labels(way)
        for problem in Problem:  # An alert on an increase misses a series that starts at 1.
            self._counters["problems"].labels(problem.code)
        calls.load.on_delay = partial(self._observe, "added_seconds", "frame")
        self.routes: list[BaseRoute] = [
            Route(HEALTH_PATH, self._health),
            Route(READY_PATH, self._readiness),
            Route(METRICS_PATH, self._metrics),
        ]

    @contextmanager
    def measuring(self) -> Iterator[None]:
        measures.observers.append(self._observe)
        try:
            yield
        finally:
            measures.observers.remove(self._observe)

    def _observe(self, what: measures.Measure, label: str, amount: float) -> None:
        if what == "added_seconds":
            self._added.labels(label).observe(amount)
        else:
            self._counters[what].labels(label).inc(amount)

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"alive": True})

    async def _readiness(self, request: Request) -> Response:
        """Calls go on without the store, so it has no say in the status."""
        is_up, why = await self._store.is_up(_PROBE_SECONDS), self._calls.why_unready()
        return JSONResponse({"ready": not why, "why": why, "store_up": is_up}, 503 if why else 200)

    async def _metrics(self, request: Request) -> Response:
        try:
            if (await self._access.to_read(request)).claims.person:
                raise TurnedAway(403, "Metrics need the sidecar's read token, or one for anyone.")
        except TurnedAway as why:
            return why.response
        self._store_up.set(await self._store.is_up(_SILENT_SECONDS))
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})
