"""OpenAI Realtime's responses: answering our calls, and asking the model to go on.

A call ends the provider's response, and the speech comes in a second one. The app asked for one
reply, and many apps stop at the first `response.done`, so the two are shown to it as one.
"""

from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field

from voice_context._base.records import Json
from voice_context._providers.machine import (
    CallTools,
    Effect,
    Frame,
    MemoryPort,
    OwnIds,
    ToApp,
    ToProvider,
    as_edited,
    call_output,
    dig,
    encode,
    objects,
    own_event,
    tool_names,
)
from voice_context._providers.openai_floor import Floor
from voice_context._providers.openai_session import SessionConfig

_ROUNDS = 4  # Of our calls in one reply; after them the model is offered only the app's.
_PATIENCE_SECONDS = 5  # For a response that has been asked for, or should follow speech.
_FOLLOW_UP_SECONDS = 30  # Some servers announce a response only once its audio is ready.
_IN_RESPONSE = ("response.output_item.added", "response.output_item.done", "response.done")
BUSY = "conversation_already_has_active_response"


@dataclass
class _Reply:
    """What the app sees as one response."""

    id: object
    current_id: object
    options: Json
    app_tools: list[Json]
    """As they were when it began: a call does not change hands halfway."""
    metadata: object
    output: list[Json] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)
    own_items: dict[object, Json] = field(default_factory=dict)
    rounds: int = 0
    cancelled: bool = False
    done: Json | None = None
    """The `response.done` that is held back while we answer or go on."""
    calls: list[Json] = field(default_factory=list)
    asked: tuple[str, float] | None = None
    """The id and time of our `response.create`, until its response starts."""

    def continue_in(self, id: object) -> None:
        self.current_id, self.done, self.asked = id, None, None
        self.rounds += 1


class Responses:
    def __init__(
        self, memory: MemoryPort, session: SessionConfig, ids: OwnIds, floor: Floor
    ) -> None:
        self._memory, self._session, self._ids, self._floor = memory, session, ids, floor
        self._reply: _Reply | None = None
        self._requested: tuple[object, Json] | None = None  # The app's create, until it starts.
        self._expected_at: float | None = None
        self._held_creates: list[Frame] = []
        self._own_creates: deque[object] = deque(maxlen=_ROUNDS)  # Not yet started or refused.
        self._own_cancel = ""
        self._asides_requested = 0
        self._asides: deque[object] = deque(maxlen=100)  # Responses outside the conversation.
        self._tag = ids.new()  # A metadata key: nothing else tells whose request a response is for.

    @property
    def is_rewriting(self) -> bool:
        return bool(self._reply and (self._reply.rounds or self._reply.skipped))

    @property
    def is_replying(self) -> bool:
        return self._reply is not None

    @property
    def is_quiet(self) -> bool:
        return self._reply is None and self._expected_at is None

    def is_aside(self, event: Json) -> bool:
        """Whether the event is part of a response that the app asked for out of band."""
        response = dig(event, "response")
        if event.get("type") == "response.created" and self._memory.sideband:
            if response.get("conversation_id", "") is None:  # We may not have seen the request.
                self._asides.append(response.get("id"))
        elif event.get("type") == "response.created" and self._asides_requested:
            others_running = self._reply and not self._reply.asked
            if response.get("conversation_id", "") is None or others_running:
                self._asides_requested -= 1
                self._asides.append(response.get("id"))
        id = event.get("response_id") or response.get("id")
        return id is not None and id in self._asides

    def notice(self, event: Json) -> None:
        """Take up a response whose start we missed, so that its calls are still answered."""
        reply, id = self._reply, event.get("response_id") or dig(event, "response").get("id")
        if id is None or event.get("type") not in _IN_RESPONSE:
            return
        if reply is None:
            self._reply = _Reply(id, id, {}, self._session.app_tools, None)
            self._requested = self._expected_at = None
        elif reply.asked:
            self._own_creates.clear()
            reply.continue_in(id)

    def claims(self, item: Json) -> bool:
        """Whether the model is calling one of our tools."""
        if item.get("type") != "function_call" or self._reply is None:
            return False  # Outside a response it is the app, replaying its own history.
        tools = self._reply.options.get("tools", self._reply.app_tools)
        return item.get("name") in tool_names(self._memory.ours_beside(tools))

    def skip(self, event: Json) -> None:
        if self._reply and event.get("response_id") == self._reply.current_id:
            self._reply.skipped.add(event.get("output_index", 0))
            if event.get("type") == "response.output_item.done":
                self._reply.own_items[event["item"].get("id")] = event["item"]

    def app_creates(self, event: Json, frame: Frame) -> list[Effect]:
        settings = dig(event, "response")
        is_aside, tools = settings.get("conversation") == "none", settings.get("tools")
        if is_aside or settings.get("input") is not None:
            if tools is None:  # It would never see our answer, so it must not inherit our tools.
                settings["tools"] = self._session.app_tools
        elif isinstance(tools, list):
            settings["tools"] = self._session.with_ours(tools)
        if is_aside:
            self._asides_requested += 1
            return [ToProvider(as_edited(event, frame))]
        self._session.add_injections(settings)
        frame = as_edited(event, frame)
        options = {key: value for key, value in settings.items() if key != "tools"}
        if isinstance(tools, list):
            options["tools"] = tools
        self._requested = self._requested or (event.get("event_id"), options)
        self._expected_at = self._memory.now()
        reply = self._reply
        if reply and (reply.calls or reply.skipped):
            self._held_creates.append(frame)  # Until our answers are in the conversation.
            return []
        return [ToProvider(frame)]

    def app_cancels(self, event: Json, frame: Frame) -> list[Effect]:
        reply = self._reply
        if reply is None or event.get("response_id") not in (None, reply.id):
            return [ToProvider(frame)]
        reply.cancelled = True
        if reply.calls:
            return []  # The provider has nothing running; we will just not go on.
        if event.get("response_id") and (reply.rounds or reply.asked):
            del event["response_id"]
            frame = encode(event, frame)
        return [ToProvider(frame)]

    def provider_event(self, event: Json, frame: Frame, hidden: Container[str]) -> list[Effect]:
        reply, response = self._reply, dig(event, "response")
        match event.get("type"):
            case "input_audio_buffer.speech_stopped" | "input_audio_buffer.committed":
                self._expected_at = self._memory.now()
            case "response.created":
                return self._started(event, frame)
            case "response.done" if reply and response.get("id") == reply.current_id:
                return self._ended(reply, event, frame, hidden)
        if reply and self.is_rewriting and event.get("response_id") == reply.current_id:
            event["response_id"] = reply.id
            if isinstance(index := event.get("output_index"), int):
                skipped = sum(each < index for each in reply.skipped)
                event["output_index"] = len(reply.output) + index - skipped
            frame = encode(event, frame)
        return [ToApp(frame)]

    def _started(self, event: Json, frame: Frame) -> list[Effect]:
        reply, response = self._reply, event["response"]
        id, tag = response.get("id"), dig(response, "metadata").get(self._tag)
        if not response.get("metadata") and reply and reply.asked and self._expected_at is None:
            tag = reply.asked[0]  # Not every provider echoes metadata, and nobody else has asked.
        if tag in self._own_creates:
            self._own_creates.remove(tag)
        if reply and reply.asked and reply.asked[0] == tag:
            return self._continued(reply, id)
        # Newer speech or the app got in before our follow-up, which should now be refused.
        effects = self.release() if reply and reply.asked else []
        if tag:  # It came late enough to be accepted after all: a reply of its own.
            response["metadata"] = None
            self._reply = _Reply(id, id, {}, self._session.app_tools, None, rounds=1)
            return [*effects, ToApp(encode(event, frame))]
        options = self._requested[1] if self._requested else {}
        self._reply = _Reply(id, id, options, self._session.app_tools, response.get("metadata"))
        self._requested = self._expected_at = None
        return [*effects, ToApp(frame)]

    def _continued(self, reply: _Reply, id: object) -> list[Effect]:
        reply.continue_in(id)
        if not (self._floor.user_speaks and self._floor.speech_interrupts) or reply.cancelled:
            return []
        # The user broke in before this began, so the provider will not stop it by itself.
        self._own_cancel = self._ids.new()
        return [own_event("response.cancel", self._own_cancel, response_id=id)]

    def _ended(
        self, reply: _Reply, event: Json, frame: Frame, hidden: Container[str]
    ) -> list[Effect]:
        response = event["response"]
        output = objects(response.get("output"))
        ours = [item for item in output if item.get("id") in hidden or self.claims(item)]
        ours, reply.own_items = ours or list(reply.own_items.values()), {}
        if not ours and not reply.rounds:
            return [ToApp(frame), *self.release()]
        reply.output += [item for item in output if item not in ours]
        reply.usage = _sum(reply.usage, dig(response, "usage"))
        reply.skipped = set()
        response.update(id=reply.id, output=list(reply.output), usage=reply.usage or None)
        response["metadata"], reply.done = reply.metadata, event
        if not _is_complete(response):  # A call that was whole by then still needs its answer.
            ours = [call for call in ours if call.get("status") == "completed"]
        if not ours:
            return self.release()
        reply.calls = ours
        return [CallTools([(str(call.get("name")), call.get("arguments")) for call in ours])]

    def answered(self, replies: list[Json]) -> list[Effect]:
        if (reply := self._reply) is None:
            return []
        effects: list[Effect] = []
        for call, answer in zip(reply.calls, replies, strict=True):
            item = {"id": self._ids.new(), **call_output(call, answer)}
            effects.append(own_event("conversation.item.create", self._ids.new(), item=item))
        reply.calls = []
        if reply.done and not _is_complete(reply.done["response"]):
            return effects + self.release()
        app_goes_on = any(item.get("type") != "message" for item in reply.output)
        if reply.cancelled and reply.done:
            details = {"type": "cancelled", "reason": "client_cancelled"}
            reply.done["response"].update(status="cancelled", status_details=details)
        user_goes_on = self._floor.user_speaks or self._expected_at is not None
        if app_goes_on or reply.cancelled or user_goes_on:
            return effects + self.release()
        return [*effects, self._follow_up(reply)]

    def _follow_up(self, reply: _Reply) -> ToProvider:
        options = dict(reply.options)
        if "tools" in options:
            options["tools"] = self._session.with_ours(options["tools"])
        # An app that requires a call is waiting for one of its own.
        is_required = (options.get("tool_choice") or self._session.tool_choice) == "required"
        if is_required or reply.rounds + 1 >= _ROUNDS:
            theirs = reply.options.get("tools", self._session.app_tools)
            options |= {"tools": theirs} if theirs else {"tool_choice": "none"}
        self._own_creates.append(id := self._ids.new())
        reply.asked, options["metadata"] = (id, self._memory.now()), {self._tag: id}
        return own_event("response.create", id, response=options)

    def refused(self, error: Json) -> tuple[bool, list[Effect]]:
        """Whether this error is an expected one of ours, and what follows from it."""
        id, reply = error.get("event_id"), self._reply
        busy = error.get("code") == BUSY  # This one can come without the id of its event.
        if busy and not id and self._own_creates:
            id = self._own_creates[0]
        if id in self._own_creates:
            self._own_creates.remove(id)
            return busy, self.release() if reply and reply.asked and reply.asked[0] == id else []
        if self._requested and (busy or id == self._requested[0]) and not self._held_creates:
            self._requested = self._expected_at = None
        return bool(id) and id == self._own_cancel, []

    def tick(self) -> list[Effect]:
        overdue = self._memory.now() - _PATIENCE_SECONDS
        reply = self._reply
        if self._expected_at is not None and self._expected_at < overdue:
            if self._held_creates:
                self._expected_at = self._memory.now()
                return self._release_creates()
            self._requested = self._expected_at = None
        is_lost = reply and reply.asked and self._memory.now() - reply.asked[1] > _FOLLOW_UP_SECONDS
        return self.release() if is_lost else []

    def release(self) -> list[Effect]:
        """The reply is over for the app."""
        reply, self._reply = self._reply, None
        done: list[Effect] = [ToApp(encode(reply.done))] if reply and reply.done else []
        return done + self._release_creates()

    def _release_creates(self) -> list[Effect]:
        creates, self._held_creates = self._held_creates, []
        return [ToProvider(frame) for frame in creates]


def _is_complete(response: Json) -> bool:
    return response.get("status") in ("completed", None)


def _sum(first: Json, second: Json) -> Json:
    """Token counts added up, so that the app still sees all that it is billed for."""
    total = dict(second)
    for key, value in first.items():
        if isinstance(value, dict):
            total[key] = _sum(value, dig(second, key))
        elif isinstance(value, int):
            total[key] = value + (second.get(key) or 0)
    return total
