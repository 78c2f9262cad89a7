"""The table of operations. RPC, MCP, `ctx.aio` and the remote client are all made from it.

An operation is a method of `VoiceContext` that is marked with `@operation`. Its signature gives
the parameters, and `Annotated` text describes one to a coding agent.
"""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

from voice_context._base.background import off_loop
from voice_context._base.lazy import cached_property
from voice_context._base.records import Event, Hit, Item, Turn

if TYPE_CHECKING:
    from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Any])
Order = Literal["reads", "writes", "none"]
"""What a call waits for. One caller's reads run in the order made, and so do its writes."""


@dataclass(frozen=True)
class Operation:
    method: Callable[..., Any]
    grant: Literal["read", "write"]
    for_agents: str | None
    """Its description as an MCP tool. Without one, coding agents are not offered it."""
    is_slow: bool
    """It can take minutes, so it neither queues with a person's writes nor has their deadline."""

    @property
    def name(self) -> str:
        return self.method.__name__

    @property
    def order(self) -> Order:
        return "none" if self.is_slow else "writes" if self.grant == "write" else "reads"

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without `self`."""
        whole = inspect.signature(self.method)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    def result_from(self, value: Any) -> Any:
        """The inverse of `as_json`."""
        returns = self.signature.return_annotation
        record = next((t for t in (returns, *get_args(returns)) if t in (Item, Turn, Hit)), None)
        if record is None or value is None:
            return value
        if isinstance(value, list):
            return [*map(record._from_json, value)]
        return record._from_json(value)


OPERATIONS: dict[str, Operation] = {}


def operation(
    grant: Literal["read", "write"], for_agents: str | None = None, *, is_slow: bool = False
) -> Callable[[F], F]:
    def add(method: F) -> F:
        OPERATIONS[method.__name__] = Operation(method, grant, for_agents, is_slow)
        return method

    return add


def as_json(result: Any) -> Any:
    if isinstance(result, list):
        return [*map(as_json, result)]
    return result.to_json() if isinstance(result, Item | Turn | Hit) else result


@cache
def parameters_of(function: Callable[..., Any], without: tuple[str, ...] = ()) -> "type[BaseModel]":
    """A model that checks a method's arguments as JSON brings them, and gives their schema.

    It is strict, so that `"owner": "no"` or a misspelt name is refused rather than guessed at.
    """
    from pydantic import AwareDatetime, ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        type, description, default = parameter.annotation, None, parameter.default
        if get_origin(type) is Annotated and isinstance(type.__metadata__[0], str):
            type, description = type.__origin__, type.__metadata__[0]
        is_time = datetime in get_args(type)  # JSON has no such type, so text will do.
        if is_time or os.PathLike[str] in get_args(type):
            type = AwareDatetime | None if is_time else str | None
        if name not in without:
            default = ... if default is parameter.empty else default
            strict = False if is_time else None
            fields[name] = (type, Field(default, description=description, strict=strict))
    config = ConfigDict(strict=True, extra="forbid")
    return create_model(function.__name__, __config__=config, **fields)


class AsyncVoiceContext:
    """Each operation of a context, local or remote, as a coroutine with the same arguments."""

    def __init__(self, context: Any) -> None:
        self._context = context
        for name, each in OPERATIONS.items():
            lane = context._lane if each.order == "writes" else None
            setattr(self, name, _as_coroutine(getattr(context, name), lane))
        self.close = _as_coroutine(context.close, context._lane)

    def watch(self, after: int | None = None) -> AsyncGenerator[Event, None]:
        """Yield events from every process until cancelled or closed."""
        return cast(AsyncGenerator[Event, None], self._context._watch_async(after))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]: ...


def _as_coroutine(
    method: Callable[..., Any], lane: Hashable
) -> Callable[..., Coroutine[Any, Any, Any]]:
    @wraps(method)
    async def run(*args: Any, **kwargs: Any) -> Any:
        return await off_loop(partial(method, *args, **kwargs), lane)

    return run
