"""OpenAI Realtime's session settings: what the provider has, and what the app believes."""

from collections import deque
from collections.abc import Callable

from voice_context._providers.machine import Memory, dig, objects
from voice_context._records import Json

_TRANSCRIPTION = {"model": "gpt-4o-mini-transcribe"}


def _transcription_slot(session: Json) -> tuple[Json, str]:
    """Where the setting is. Azure's preview versions still have the older, flat shape."""
    if "input_audio_transcription" in session:
        return session, "input_audio_transcription"
    return dig(session, "audio", "input"), "transcription"


def tool_names(tools: object) -> set[str]:
    return {str(tool.get("name")) for tool in objects(tools)}


class SessionConfig:
    def __init__(self, memory: Memory, event: Callable[[str, Json], Json]) -> None:
        self._memory, self._event = memory, event
        self.exists = self.is_conversation = False
        """Not so before the session exists, nor for one that only transcribes."""
        self.is_transcribing = False
        self.speech_interrupts = True
        self.app_tools: list[Json] = []
        self._app_has_declared = self._app_transcribes = False
        # `session.updated` does not say which update it answers, but they come in order. Each
        # entry is an event id, and the tools that the app will expect; None if the update is ours.
        self._unanswered: deque[tuple[object, list[Json] | None]] = deque(maxlen=1_000)
        self._expected: list[Json] = []

    @property
    def hides_transcripts(self) -> bool:
        return self._memory.transcribe and self.is_conversation and not self._app_transcribes

    def ours_beside(self, tools: object) -> list[Json]:
        """A name that the app uses is the app's."""
        taken = tool_names(tools)
        return [tool for tool in self._memory.declarations if tool["name"] not in taken]

    def created(self, event: Json) -> list[Json]:
        """The updates that we send first."""
        session, self.exists = dig(event, "session"), True
        self.is_conversation = session.get("type", "realtime") == "realtime" and (
            "transcription" not in str(session.get("object"))
        )
        self._observe(session)
        self._app_transcribes |= self.is_transcribing
        if not self.is_conversation:
            return []
        changes: list[Json] = []
        if not self._app_has_declared:
            self.app_tools = objects(session.get("tools"))  # A client secret can bring some.
            changes.append({"tools": self.app_tools + self.ours_beside(self.app_tools)})
        if self.hides_transcripts:  # On its own, so that a refusal does not cost us the tools.
            flat = "input_audio_transcription" in session
            changes.append(
                {"input_audio_transcription": _TRANSCRIPTION}
                if flat
                else {"audio": {"input": {"transcription": _TRANSCRIPTION}}}
            )
        shape = {} if "modalities" in session else {"type": "realtime"}
        updates = [self._event("session.update", {"session": shape | each}) for each in changes]
        self._unanswered.extend((update["event_id"], None) for update in updates)
        return updates

    def extend_update(self, event: Json) -> bool:
        """Add what is ours to the app's update. Returns whether it changed."""
        session, changed = dig(event, "session"), False
        if isinstance(tools := session.get("tools"), list):
            self.app_tools, self._app_has_declared = objects(tools), True
            session["tools"] = tools + self.ours_beside(tools)
            changed = len(session["tools"]) > len(tools)
        holder, key = _transcription_slot(session)
        if key in holder:
            self._app_transcribes = holder[key] is not None
            if self.hides_transcripts:
                holder[key], changed = _TRANSCRIPTION, True
        self._unanswered.append((event.get("event_id"), self.app_tools))
        return changed

    def updated(self, event: Json) -> bool:
        """Whether this answers an update of ours."""
        self._observe(dig(event, "session"))
        expected = self._unanswered.popleft()[1] if self._unanswered else self.app_tools
        self._expected = expected or []
        return expected is None

    def refused(self, error: Json) -> object:
        """A refused update gets no `session.updated`. Returns its event id, if it was one."""
        id = error.get("event_id")
        nameless = not id and str(error.get("param")).startswith("session")
        for entry in self._unanswered:
            if nameless or (id and entry[0] == id):
                self._unanswered.remove(entry)
                return entry[0]
        return None

    def disguise(self, event: Json) -> bool:
        """Show the session as the app set it. Returns whether it changed."""
        session, changed = dig(event, "session"), False
        ours = tool_names(self.ours_beside(self._expected))
        if ours & tool_names(session.get("tools")):
            session["tools"] = [t for t in objects(session["tools"]) if t.get("name") not in ours]
            changed = True
        holder, key = _transcription_slot(session)
        if self.hides_transcripts and holder.get(key):
            holder[key], changed = None, True
        return changed

    def strip_transcript(self, event: Json) -> bool:
        """An item that the app retrieves holds the transcript too. Returns whether it changed."""
        item = dig(event, "item")
        if not self.hides_transcripts or item.get("role") != "user":
            return False
        parts = [part for part in objects(item.get("content")) if part.get("transcript")]
        for part in parts:
            part["transcript"] = None
        return bool(parts)

    def _observe(self, session: Json) -> None:
        holder, key = _transcription_slot(session)
        self.is_transcribing = bool(holder.get(key))
        detection = dig(session, "audio", "input", "turn_detection") or dig(
            session, "turn_detection"
        )
        self.speech_interrupts = detection.get("interrupt_response") is not False
