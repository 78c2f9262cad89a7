"""JSON-RPC in one HTTP request, for a webhook that cannot keep a connection."""

from contextlib import closing

from starlette.responses import Response, StreamingResponse

from voice_context._base.large_json import READ_BYTES, Data, Part, in_steps
from voice_context._sidecar.rpc import jsonrpc
from voice_context._sidecar.rpc.answering import Answerer, Outcome, reply_of
from voice_context._sidecar.rpc.jsonrpc import Code, RpcError
from voice_context._sidecar.rpc.methods import Client

_HEADERS = {"Cache-Control": "no-store"}
_NO_EVENTS = "Events need a connection that lasts. Open a WebSocket to this path."
_NO_SESSION = (
    "Over HTTP a session ends with its request, so use it within one batch. Or do without: call "
    "briefing, and add_turn with a label."
)


async def answer_post(client: Client, content: Data) -> Response:
    """A batch runs in order, so a read sees the writes before it."""
    try:
        message = await jsonrpc.decode(content)
    except RpcError as error:
        return _response(jsonrpc.failure(None, error))
    entries = message if isinstance(message, list) else [message]
    refusals = {"subscribe": _NO_EVENTS} | (
        {} if entries is message else {"open_session": _NO_SESSION}
    )
    answerer, outcomes = Answerer(client), []
    with closing(client):
        for entry in entries:
            if isinstance(entry, dict) and (why := refusals.get(str(entry.get("method")))):
                refusal = RpcError(Code.METHOD_NOT_FOUND, why)
                outcomes.append(Outcome(jsonrpc.failure(jsonrpc.id_of(entry), refusal)))
            else:
                outcomes.append(await answerer.answer(entry))
            if outcomes[0].is_unready:  # None of it is carried out, as all of it may be sent again.
                break
    response = _response(reply_of(outcomes, is_batch=entries is message))
    if outcomes[0].is_unready:  # So that a load balancer tries another sidecar.
        response.status_code = 503
    return response


def _response(reply: list[Part]) -> Response:
    if (size := sum(map(len, reply))) <= READ_BYTES:
        return Response(b"".join(reply), 200 if reply else 204, _HEADERS, "application/json")
    headers = _HEADERS | {"Content-Length": str(size)}
    return StreamingResponse(in_steps(reply), 200, headers, "application/json")
