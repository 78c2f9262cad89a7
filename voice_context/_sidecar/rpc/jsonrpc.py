"""JSON-RPC 2.0 messages, without I/O."""

from dataclasses import dataclass
from enum import IntEnum

import orjson

from voice_context._base.limits import NESTING
from voice_context._base.records import Json
from voice_context._base.text import parse_json

BATCH_REQUESTS = 100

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


def decode(frame: str | bytes) -> object:
    """One request, or a list for a batch. Raises `RpcError` if the whole frame is refused."""
    try:
        message = parse_json(frame)
    except ValueError as error:
        raise RpcError(Code.PARSE_ERROR, f"The message is not valid JSON: {error}") from None
    if isinstance(message, list) and not 1 <= len(message) <= BATCH_REQUESTS:
        raise RpcError(Code.INVALID_REQUEST, f"A batch holds 1 to {BATCH_REQUESTS} requests.")
    return message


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
    if _too_deep(entry):
        raise RpcError(Code.INVALID_REQUEST, f"The request nests over {NESTING} levels deep.")
    return RpcRequest(method, params, entry.get("id"), is_notification="id" not in entry)


def id_of(entry: object) -> Id:
    """The id to answer under, even for an invalid request."""
    return entry.get("id") if isinstance(entry, dict) and _is_id(entry.get("id")) else None


def success(id: Id, result: object) -> str:
    return _encode(id=id, result=result)


def failure(id: Id, error: RpcError) -> str:
    return _encode(id=id, error={"code": error.code, "message": str(error)})


def notification(method: str, params: Json) -> str:
    return _encode(method=method, params=params)


def _encode(**members: object) -> str:
    return orjson.dumps({"jsonrpc": "2.0", **members}).decode()


def _is_id(value: object) -> bool:
    return isinstance(value, Id) and not isinstance(value, bool)


def _too_deep(value: Json | list[object], levels: int = NESTING) -> bool:
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(
        _too_deep(child, levels - 1) for child in children if isinstance(child, dict | list)
    )
