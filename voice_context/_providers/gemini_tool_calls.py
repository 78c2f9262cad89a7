"""Gemini Live's tool calls: declaring ours, and keeping them out of the app's sight."""

from dataclasses import dataclass

from voice_context._base.recent import Recent
from voice_context._base.records import Json
from voice_context._providers.gemini_messages import get, listed, members, spelling, with_functions
from voice_context._providers.machine import Frame, MemoryPort, encode, tool_names

# Whether a batch may be answered in parts is undocumented, so we wait this long for the app's part.
_MERGE_SECONDS = 2
_ENDINGS = ("generationComplete", "turnComplete", "turnCompleteReason", "interactionStatus")


@dataclass
class _Held:
    responses: list[Json]
    beside: set[object]
    since: float


def _key(call: Json) -> object:
    return call.get("id") or call.get("name")  # Some models issue no ids.


class ToolCalls:
    def __init__(self, memory: MemoryPort) -> None:
        self._memory = memory
        self._names: set[str] = set()
        self._own_ids: Recent[object, None] = Recent()
        self._app_calls: Recent[object, Json] = Recent()  # The open ones.
        self._running: tuple[list[Json], list[Json]] = ([], [])
        self._held: list[_Held] = []

    @property
    def any_open(self) -> bool:
        return bool(self._app_calls or self._running[0] or self._held)

    def declare(self, holder: Json, *, blocking: bool) -> None:
        """Add our tools to the list in `holder`. A name that the app uses is the app's."""
        tools = listed(holder.get("tools"))
        theirs = [each for tool in tools for each in members(tool, "functionDeclarations")]
        behavior = {"behavior": "BLOCKING"} if blocking else {}
        ours = [each | behavior for each in self._memory.ours_beside(theirs)]
        self._names = tool_names(ours)
        if ours:
            holder["tools"] = with_functions(tools, ours)

    def take(self, message: Json) -> list[Json]:
        """Remove our calls from a `toolCall` message, and return them."""
        batch = message["toolCall"]
        calls = members(batch, "functionCalls")
        ours = [call for call in calls if call.get("name") in self._names]
        theirs = [call for call in calls if call not in ours]
        self._app_calls |= {_key(call): call for call in theirs}
        if not ours:
            return []
        self._running = (ours, theirs)
        self._own_ids |= dict.fromkeys(map(_key, ours))
        batch[spelling(batch, "functionCalls")] = theirs
        if not theirs:
            del message["toolCall"]
        return ours

    def answered(self, replies: list[Json]) -> None:
        (ours, theirs), self._running = self._running, ([], [])
        responses = [
            {key: call[key] for key in ("id", "name") if call.get(key)} | {"response": reply}
            for call, reply in zip(ours, replies, strict=True)
        ]
        self._held.append(_Held(responses, set(map(_key, theirs)), self._memory.now()))

    def due(self) -> list[Json]:
        """Our responses that have no part of the app's left to wait for."""
        overdue = self._memory.now() - _MERGE_SECONDS
        return self._release(
            [h for h in self._held if h.since < overdue or h.beside.isdisjoint(self._app_calls)]
        )

    def app_answered(self, responses: list[Json]) -> list[Json]:
        """Our responses that belong with these."""
        keys = set()
        for response in responses:
            # Vertex lets an app leave the id out.
            name = response.get("name")
            named = (key for key, call in self._app_calls.items() if call.get("name") == name)
            keys.add(key := response.get("id") or next(named, None))
            if (call := self._app_calls.get(key)) and (result := response.get("response")):
                self._memory.record_tool_result(str(call.get("name")), call.get("args"), result)
            if not get(response, "willContinue"):
                self._app_calls.pop(key, None)
        return self._release([held for held in self._held if held.beside & keys])

    def _release(self, batches: list[_Held]) -> list[Json]:
        self._held = [held for held in self._held if held not in batches]
        return [response for held in batches for response in held.responses]

    def cancel(self, message: Json) -> bool:
        """Remove our ids from a `toolCallCancellation` message. Returns whether it changed."""
        ids = listed(get(message, "toolCallCancellation", "ids"))
        for id in ids:
            self._app_calls.pop(id, None)
        for held in self._held:
            held.responses = [each for each in held.responses if each.get("id") not in ids]
        theirs = [id for id in ids if id not in self._own_ids]
        if theirs == ids:
            return False
        message["toolCallCancellation"]["ids"] = theirs
        if not theirs:
            del message["toolCallCancellation"]
        return True


class TurnEnds:
    """Gemini may end its turn at a tool call, and give the reply in another.

    An app that was shown no call would take that end for the whole reply, and be a turn behind
    from then on. So it sees the two turns as one. A model that speaks on after a non-blocking call,
    and then replies again, is still seen as two.
    """

    def __init__(self) -> None:
        # Whether each call since the model last spoke was ours. None if it has made no call.
        self._only_ours: bool | None = None
        self._withheld: Json = {}
        self._like: Frame = b""

    @property
    def is_hiding(self) -> bool:
        return bool(self._only_ours)

    def called(self, *, only_ours: bool) -> None:
        self._only_ours = only_ours and self._only_ours is not False
        if not only_ours:
            self._withheld = {}

    def see(self, content: Json) -> None:
        # Not a transcript, which can trail the words that came before the call.
        goes_on = content.get("modelTurn") or content.get("interrupted")
        if goes_on or (content.get("turnComplete") and not self._only_ours):
            self._only_ours, self._withheld = None, {}

    def hide(self, content: Json, frame: Frame) -> set[str]:
        """The fields of this `serverContent` that the app must not see."""
        if not self._only_ours:
            return set()
        ending = {name: content[name] for name in _ENDINGS if name in content}
        self._withheld, self._like = self._withheld | ending, frame
        if content.get("turnComplete"):
            self._only_ours = None
        return set(ending)

    def overdue(self) -> Frame | None:
        """No reply has come, so what was withheld was the real end."""
        withheld, self._withheld, self._only_ours = self._withheld, {}, None
        return encode({"serverContent": withheld}, self._like) if withheld else None
