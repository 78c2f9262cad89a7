"""Blocking calls as coroutines, on threads that every open context shares."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


# Reads have a pool of their own, so that writers waiting for a lock cannot hold them up.
def reading(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    return _on("read", function)


def writing(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    return _on("write", function)


def _on(pool: str, function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.get_running_loop()
        executor = _executor(pool, os.getpid())
        return await loop.run_in_executor(executor, partial(function, *args, **kwargs))

    return run


@cache
def _executor(pool: str, pid: int) -> ThreadPoolExecutor:
    """One per process: threads do not survive a fork."""
    return ThreadPoolExecutor(4, thread_name_prefix=f"voice-context-{pool}")
