"""JSON-RPC 2.0 messages, without I/O."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import orjson

from voice_context._base.large_json import Data, Part, aside, has_more_values
from voice_context._base.limits import FRAME_VALUES, NESTING, TOO_MANY_VALUES
from voice_context._base.records import Json
from voice_context._base.text import parse_json

BATCH_REQUESTS = 100

_ENTRIES_A_STEP = 20
_PARAMETERS = 100  # Far more than any method takes, so these are refused just as all would be.

Id = str | int | float | None


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    # Ours, in the range that the specification leaves to servers.
    STORE_FAILED = -32000
    FORBIDDEN = -32001
    UNREADY = -32002


class RpcError(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, slots=True)
class RpcRequest:
    method: str
    params: Json | list[object]
    id: Id
    is_notification: bool


async def decode(frame: Data) -> object:
    """One request, or a list for a batch. Raises `RpcError` if the whole frame is refused."""
    if await has_more_values(frame, FRAME_VALUES):
        raise RpcError(Code.INVALID_REQUEST, TOO_MANY_VALUES)
    try:
        message = await aside(frame, lambda: _parsed(frame))
    except ValueError as error:
        raise RpcError(Code.PARSE_ERROR, f"The message is not valid JSON: {error}") from None
    if isinstance(message, list) and not 1 <= len(message) <= BATCH_REQUESTS:
        raise RpcError(Code.INVALID_REQUEST, f"A batch holds 1 to {BATCH_REQUESTS} requests.")
    return message


class _TooDeep(dict[str, object]):
    """An entry that nests too deeply, which takes too long to find out on the loop."""


def _parsed(frame: Data) -> object:
    def marked(entry: object) -> object:
        return _TooDeep(entry) if isinstance(entry, dict) and _too_deep(entry) else entry

    message = parse_json(frame)
    return [*map(marked, message)] if isinstance(message, list) else marked(message)


def request_of(entry: object) -> RpcRequest:
    """Raises `RpcError` if `entry` is not a valid request."""
    match entry:
        case {"jsonrpc": "2.0", "method": str(method)} if isinstance(entry, dict):
            params = entry.get("params", {})
        case _:
            problem = 'A request is an object with "jsonrpc": "2.0" and a string "method".'
            raise RpcError(Code.INVALID_REQUEST, problem)
    if not _is_id(entry.get("id")):
        raise RpcError(Code.INVALID_REQUEST, '"id" must be a string, a number or null.')
    if not isinstance(params, dict | list):
        raise RpcError(Code.INVALID_REQUEST, '"params" must be an object, or be left out.')
    if isinstance(entry, _TooDeep):
        raise RpcError(Code.INVALID_REQUEST, f"The request nests over {NESTING} levels deep.")
    if isinstance(params, dict) and len(params) > _PARAMETERS:  # Each would get its own error.
        params = dict(islice(params.items(), _PARAMETERS))
    return RpcRequest(method, params, entry.get("id"), is_notification="id" not in entry)


def id_of(entry: object) -> Id:
    """The id to answer under, even for an invalid request."""
    return entry.get("id") if isinstance(entry, dict) and _is_id(entry.get("id")) else None


def success(id: Id, result: object) -> list[Part]:
    """A long list is encoded a little at a time, so that other threads get the GIL."""
    if not isinstance(result, list) or len(result) <= _ENTRIES_A_STEP:
        return _encode(id=id, result=result)
    text = bytearray(_encode(id=id, result=[])[0][:-2])
    for at in range(0, len(result), _ENTRIES_A_STEP):
        text += orjson.dumps(result[at : at + _ENTRIES_A_STEP])[1:-1] + b","
    text[-1:] = b"]}"
    return [text]


def failure(id: Id, error: RpcError) -> list[Part]:
    return _encode(id=id, error={"code": error.code, "message": str(error)})


def notification(method: str, params: Json) -> list[Part]:
    return _encode(method=method, params=params)


def _encode(**members: object) -> list[Part]:
    return [orjson.dumps({"jsonrpc": "2.0", **members})]


def _is_id(value: object) -> bool:
    return isinstance(value, Id) and not isinstance(value, bool)


def _too_deep(value: Json | list[object], levels: int = NESTING) -> bool:
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(
        _too_deep(child, levels - 1) for child in children if isinstance(child, dict | list)
    )
