"""A strict stand-in for OpenAI's Live API. The test plays the speakers and the backend model."""

import itertools
import json
import re
from contextlib import asynccontextmanager, suppress

from openai.types.live import ClientEvent, ServerEvent
from pydantic import TypeAdapter
from websockets.asyncio.server import broadcast, serve
from websockets.exceptions import ConnectionClosed

from tests.helpers.relay import eventually
from voice_context._language.tokens import count_tokens

KEY, MODEL = "stand-in-key", "gpt-live-1.2"
UNANSWERED = "A call has no output"
CLIENT_EVENT, SERVER_EVENT = TypeAdapter(ClientEvent), TypeAdapter(ServerEvent)


def tokens(text):
    """For a script that it hardly knows, the provider may count twice what we estimate."""
    rare = re.findall("[\u0e80-\u0eff\u1200-\u137f]", text)  # Lao and Ethiopic.
    return count_tokens(text) + count_tokens("".join(rare))


class Live:
    """One session. Every socket on it gets every event.

    Whether that holds for errors is not documented, so `shares_errors` plays it either way.
    """

    def __init__(self):
        self.sockets, self.received, self.errors = [], [], []
        self.session, self.injections, self.outputs = None, [], {}
        self.commentary = []
        self.refuses_injections, self.shares_errors, self.continued = False, True, 0
        self._open, self._ms, self._ids = set(), 0, itertools.count()

    @property
    def backend(self):
        return (self.session.get("delegation") or {}).get("responses")

    @property
    def tools(self):
        return [tool.get("name") for tool in (self.backend or {}).get("tools") or []]

    def emit(self, type, to=None, **fields):
        event = {"type": type, "event_id": f"event_{next(self._ids)}", **fields}
        SERVER_EVENT.validate_python(event)
        broadcast(self.sockets if to is None else to, json.dumps(event))

    def says(self, side, text, pause_ms=1000):
        """`side` is "input" for the user, or "output"."""
        self._ms += pause_ms
        for word in text.split():
            times = {"start_ms": self._ms, "end_ms": self._ms + 200}
            self.emit(f"session.{side}_transcript.delta", delta=f" {word}", **times)
            self._ms += 200

    def delegates(self, *names):
        """One backend response that calls these tools. A call's id is its tool's name."""
        assert not self._open, "An unanswered call holds every later one"
        delegation = {"id": "d", "type": "delegation", "target": "responses"}
        self.emit("session.delegation.created", delegation=delegation, offset_ms=self._ms)
        self._stream("response.created", response={"id": "r"})
        for name in names:
            assert name in self.tools
            self._open.add(name)
            item = {"id": f"fc_{name}", "type": "function_call", "name": name, "call_id": name}
            self._stream("response.output_item.added", item=item | {"status": "in_progress"})
            self._stream("response.function_call_arguments.delta", item_id=item["id"], delta="{}")
            item |= {"status": "completed", "arguments": "{}"}
            self._stream("response.output_item.done", item=item)
        self._stream("response.completed", response={"id": "r", "output": []})

    def _stream(self, type, **fields):
        self.emit("response.event", delegation_id="d", event={"type": type, **fields})

    def receive(self, event, socket=None):
        self.received.append(event)
        cause = {"client_event_id": event.get("event_id")}
        try:
            CLIENT_EVENT.validate_python(event)
            self._obey(event, cause)
        except (ValueError, AssertionError) as error:
            self.errors.append(message := str(error).splitlines()[0])
            code = "function_call_outputs_required" if message == UNANSWERED else "invalid"
            details = {"type": "invalid_request_error", "code": code, "message": message}
            to = None if self.shares_errors else [socket] if socket else []
            self.emit("error", to, error=details | cause)

    def answer(self, id):
        """As an app on the call's own connection does: an output, then a request to go on."""
        item = {"type": "function_call_output", "call_id": id, "output": "From the app"}
        self.receive({"type": "response.item.create", "item": item})
        self.receive({"type": "response.create"})

    def _obey(self, event, cause):
        assert (event["type"] == "session.start") == (self.session is None), "Start once, first"
        match event["type"]:
            case "session.start":
                self.session = {"id": "live_1", "expires_at": 1, "status": "active"}
                self.session |= json.loads(json.dumps(event["session"]))
                self.emit("session.started", session=self.session, **cause)
            case "session.update":
                if changes := (event["session"].get("delegation") or {}).get("responses"):
                    assert self.backend, "The delegation type cannot change"
                    self.backend.update(changes)
                self.emit("session.updated", session=self.session, **cause)
            case "session.thinking.append":
                assert not self.refuses_injections, "An audio fixture is active"
                assert "delegation_id" in event, "delegation_id is required"
                assert tokens(event["content"]) <= 500, "Over 500 tokens"
                self.injections.append(event["content"])
                self.emit("session.thinking.appended", start_ms=0, end_ms=0, **cause)
            case "session.commentary.append":
                assert not self.refuses_injections, "An audio fixture is active"
                assert "delegation_id" in event, "delegation_id is required"
                assert tokens(event["content"]) <= 500, "Over 500 tokens"
                self.commentary.append(event["content"])
                self.emit("session.commentary.appended", start_ms=0, end_ms=0, **cause)
            case "response.item.create":
                id = event["item"]["call_id"]
                assert id in self._open, "No such call"
                self._open.remove(id)
                self.outputs[id] = event["item"]["output"]
            case "response.create":
                assert not self._open, UNANSWERED
                self.continued += 1
                self._stream("response.created", response={"id": "r"})
                self._stream("response.completed", response={"id": "r", "output": []})
            case "session.close":
                end = {"reason": "close_requested", "usage": {"seconds": 1}}
                self.emit("session.closed", session=self.session, **end, **cause)


class Provider:
    def __init__(self):
        self.url, self.calls = "", []

    async def call(self, index=0):
        await eventually(lambda: len(self.calls) > index and self.calls[index].session)
        return self.calls[index]

    async def handle(self, socket):
        if not socket.request.path.endswith("/attach"):
            self.calls.append(Live())
        call = self.calls[-1]
        call.sockets.append(socket)
        with suppress(ConnectionClosed):
            async for frame in socket:
                call.receive(json.loads(frame), socket)
        call.sockets.remove(socket)


@asynccontextmanager
async def serve_live():
    """Fails if it refused an event, unless the test has cleared that call's `errors`."""
    provider = Provider()
    async with serve(provider.handle, "127.0.0.1", 0) as server:
        provider.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield provider
    assert not (errors := [error for call in provider.calls for error in call.errors]), errors
