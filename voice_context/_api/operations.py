"""The tables from which RPC, MCP, `ctx.aio` and the remote client are all made.

An operation is a method of `VoiceContext` that is marked `@operation`, and a request is one of
`Call` that is marked `@request`. Its signature gives the parameters, and `Annotated` text describes
one to a coding agent.
"""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin

from voice_context._base.background import Workers
from voice_context._base.errors import InputError
from voice_context._base.lazy import cached_property
from voice_context._base.records import (
    Event,
    ForeignPath,
    Hit,
    Injection,
    Item,
    Json,
    Turn,
    from_json,
)

if TYPE_CHECKING:
    from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Any])
Grant = Literal["read", "write"]
Manner = Literal["told", "asked", "stored"]
"""How a remote host sends a request: without waiting, with a deadline, or until it succeeds."""
Order = Literal["reads", "writes", "none"]
"""What one waits for. One caller's reads run in the order made, and so do its writes."""


@dataclass(frozen=True)
class Operation:
    method: Callable[..., Any]
    grant: Grant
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

    @property
    def takes_a_key(self) -> bool:
        return "key" in self.signature.parameters

    def result_from(self, value: Any) -> Any:
        """The inverse of `as_json`."""
        returns = self.signature.return_annotation
        record = next((t for t in (returns, *get_args(returns)) if t in _RECORDS), None)
        if record is None or value is None:
            return value
        if isinstance(value, list):
            return [from_json(record, each) for each in value]
        return from_json(record, value)


@dataclass(frozen=True)
class Request(Operation):
    manner: Manner
    wire_name: str
    """With an underscore, unless other programs may rely on it."""

    @property
    def order(self) -> Order:
        return "none" if self.is_slow else "writes" if self.manner == "stored" else "reads"


_RECORDS = (Item, Turn, Hit, Injection)
OPERATIONS: dict[str, Operation] = {}
REQUESTS: dict[str, Request] = {}


def operation(
    grant: Grant, for_agents: str | None = None, *, is_slow: bool = False
) -> Callable[[F], F]:
    def add(method: F) -> F:
        OPERATIONS[method.__name__] = Operation(method, grant, for_agents, is_slow)
        return method

    return add


def request(
    manner: Manner, grant: Grant = "read", *, is_public: bool = False, is_slow: bool = False
) -> Callable[[F], F]:
    def add(method: F) -> F:
        name = method.__name__
        REQUESTS[name] = Request(method, grant, None, is_slow, manner, "_" * (not is_public) + name)
        return method

    return add


def forward(table: Mapping[str, Operation], namespace: Json, send: Callable[..., Any]) -> None:
    """In a class's body: add the methods that it lacks, as `send(self, entry, arguments)`."""

    def forwarding(entry: Operation) -> Callable[..., Any]:
        @wraps(entry.method)
        def method(self: object, *args: Any, **kwargs: Any) -> Any:
            return send(self, entry, dict(entry.signature.bind(*args, **kwargs).arguments))

        return method

    for name, entry in table.items():
        namespace.setdefault(name, forwarding(entry))


def as_json(result: Any) -> Any:
    if isinstance(result, list):
        return [*map(as_json, result)]
    return result.to_json() if isinstance(result, _RECORDS) else result


def checked_arguments(
    function: Callable[..., Any],
    given: object,
    *,
    is_local: bool = False,
    without: tuple[str, ...] = (),
) -> Json:
    """A method's arguments from JSON, for every shell. Raises `InputError`.

    A path will never be opened, unless the shell says that its caller `is_local`.
    """
    from pydantic import ValidationError

    model = parameters_of(function, without)
    try:
        arguments = dict(model.model_validate(given))
    except ValidationError as error:
        problem, cause = error.errors()[0], "Give the parameters by name, in an object"
        if problem["loc"]:
            cause = f"{problem['loc'][0]!r:.80}: {problem['msg']}"
        takes = ", ".join(model.model_fields) or "no parameters"
        raise InputError(f"{cause}. It takes {takes}.") from None
    if is_local:
        return {k: str(v) if isinstance(v, ForeignPath) else v for k, v in arguments.items()}
    return arguments


@cache
def parameters_of(function: Callable[..., Any], without: tuple[str, ...] = ()) -> "type[BaseModel]":
    """A model that checks a method's arguments as JSON brings them, and gives their schema.

    It is strict, so that `"owner": "no"` or a misspelt name is refused rather than guessed at.
    """
    from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        type, description, default = parameter.annotation, None, parameter.default
        if get_origin(type) is Annotated and isinstance(type.__metadata__[0], str):
            type, description = type.__origin__, type.__metadata__[0]
        is_time = datetime in (type, *get_args(type))  # JSON has no such type, so text will do.
        if is_time:
            type = AwareDatetime | None if get_args(type) else AwareDatetime
        elif date in get_args(type):
            type = str | None  # The writer checks it.
        elif os.PathLike[str] in get_args(type):
            type = Annotated[str, AfterValidator(ForeignPath)] | None
        if name not in without:
            default = ... if default is parameter.empty else default
            strict = False if is_time else None
            fields[name] = (type, Field(default, description=description, strict=strict))
    config = ConfigDict(strict=True, extra="forbid")
    return create_model(function.__name__, __config__=config, **fields)


class AsyncVoiceContext:
    """Each operation of a context, local or remote, as a coroutine with the same arguments."""

    def __init__(
        self,
        context: Any,
        workers: Workers,
        lane: Hashable,
        watch: Callable[[int | None], AsyncGenerator[Event, None]],
    ) -> None:
        self._watch = watch
        for name, each in OPERATIONS.items():
            method = getattr(context, name)
            setattr(
                self, name, _as_coroutine(method, workers, lane if each.order == "writes" else None)
            )
        self.close = _as_coroutine(context.close, workers, lane)

    def watch(self, after: int | None = None) -> AsyncGenerator[Event, None]:
        """Yield events from every process until cancelled or closed."""
        return self._watch(after)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]: ...


def _as_coroutine(
    method: Callable[..., Any], workers: Workers, lane: Hashable
) -> Callable[..., Coroutine[Any, Any, Any]]:
    @wraps(method)
    async def run(*args: Any, **kwargs: Any) -> Any:
        return await workers.run(partial(method, *args, **kwargs), lane)

    return run
