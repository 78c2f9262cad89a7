"""Gemini Live's tool calls: declaring ours, and taking them out of each batch."""

from dataclasses import dataclass

from voice_context._providers.gemini_frames import get, spelling
from voice_context._providers.machine import Memory, objects
from voice_context._records import Json

# Whether a batch may be answered in parts is undocumented, so we wait this long for the app's part.
_MERGE_SECONDS = 2
_REMEMBERED = 1_000


@dataclass
class _Held:
    responses: list[Json]
    beside: set[object]
    since: float


def _key(call: Json) -> object:
    return call.get("id") or call.get("name")  # Some models issue no ids.


class Calls:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._names: set[str] = set()
        self._own_ids: dict[object, None] = {}
        self._app_calls: dict[object, object] = {}  # The name of each open one.
        self._running: tuple[list[Json], list[Json]] = ([], [])
        self._held: list[_Held] = []

    @property
    def any_open(self) -> bool:
        return bool(self._app_calls or self._running[0] or self._held)

    def declare(self, holder: Json, *, blocking: bool) -> None:
        """Add our tools to the list in `holder`. A name that the app uses is the app's."""
        tools = list(holder.get("tools") or [])
        taken = {
            each.get("name")
            for tool in tools
            for each in objects(get(tool, "functionDeclarations"))
        }
        behavior = {"behavior": "BLOCKING"} if blocking else {}
        ours = [each | behavior for each in self._memory.declarations if each["name"] not in taken]
        self._names = {each["name"] for each in ours}
        if ours:
            holder["tools"] = [*tools, {"functionDeclarations": ours}]

    def take(self, message: Json) -> list[Json]:
        """Remove our calls from a `toolCall` message, and return them."""
        batch = message["toolCall"]
        calls = objects(get(batch, "functionCalls"))
        ours = [call for call in calls if call.get("name") in self._names]
        theirs = [call for call in calls if call not in ours]
        self._app_calls |= {_key(call): call.get("name") for call in theirs}
        if not ours:
            return []
        self._running = (ours, theirs)
        self._own_ids = dict.fromkeys([*self._own_ids, *map(_key, ours)][-_REMEMBERED:])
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
            named = (key for key, name in self._app_calls.items() if name == response.get("name"))
            keys.add(key := response.get("id") or next(named, None))
            if not get(response, "willContinue"):
                self._app_calls.pop(key, None)
        return self._release([held for held in self._held if held.beside & keys])

    def _release(self, batches: list[_Held]) -> list[Json]:
        self._held = [held for held in self._held if held not in batches]
        return [response for held in batches for response in held.responses]

    def cancel(self, message: Json) -> bool:
        """Remove our ids from a `toolCallCancellation` message. Returns whether it changed."""
        ids = message["toolCallCancellation"].get("ids") or []
        self._app_calls = {key: name for key, name in self._app_calls.items() if key not in ids}
        for held in self._held:
            held.responses = [each for each in held.responses if each.get("id") not in ids]
        theirs = [id for id in ids if id not in self._own_ids]
        if theirs == ids:
            return False
        message["toolCallCancellation"]["ids"] = theirs
        if not theirs:
            del message["toolCallCancellation"]
        return True
