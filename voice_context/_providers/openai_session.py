"""OpenAI Realtime's session settings: what the provider has, and what the app believes."""

from collections import deque
from typing import NamedTuple

from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._providers.machine import (
    Effect,
    Frame,
    MemoryPort,
    OwnIds,
    ToProvider,
    as_edited,
    as_given,
    dig,
    objects,
    own_event,
    remove_tools,
    tool_names,
)

_TRANSCRIPTION = {"model": "gpt-transcribe"}
_UPDATE_TOKENS = 1_500  # In the instructions, before a new briefing takes their place.


def _transcription_slot(session: Json) -> tuple[Json, str]:
    """Where the setting is. Azure's preview versions still have the older, flat shape."""
    if "input_audio_transcription" in session:
        return session, "input_audio_transcription"
    return dig(session, "audio", "input"), "transcription"


class _AppView(NamedTuple):
    """What the app expects to find in the answer to one of its updates."""

    tools: list[Json]
    instructions: object


class SessionConfig:
    def __init__(self, memory: MemoryPort, ids: OwnIds) -> None:
        self._memory, self._ids = memory, ids
        self.exists = self.is_conversation = False
        """Not so before the session exists, nor for one that only transcribes."""
        self.is_openai = True
        """Or else another server of this protocol, of which we assume less."""
        self.is_transcribing = False
        self.tool_choice: object = None
        self.app_tools: list[Json] = []
        self._app_instructions: object = None
        self._injections: list[Injection] = []  # Those that are in the instructions.
        self.has_had_ours = False
        """Whether our tools have been in the session at any time."""
        self._given_tools: list[Json] | None = None  # The app's list, if it came through us.
        self._app_transcribes = self._is_flat = self._has_asked = False
        self._shows_ours = self._is_withdrawn = False
        self._shape: Json = {"type": "realtime"}
        # `session.updated` does not say which update it answers, but they come in order. Each
        # entry is an event id, and what the app will expect; None if the update is ours.
        self._unanswered: deque[tuple[object, _AppView | None]] = deque(maxlen=1_000)
        self._expected = _AppView([], None)
        # What we have sent and not yet seen take effect, so that it is not sent without end.
        self._declaring: list[Json] | None = None
        self._tools_update: str | None = None  # Its event id.
        self._is_enabling_transcripts = False

    @property
    def is_settled(self) -> bool:
        return self.exists and self._tools_update is None

    @property
    def next_to_be_answered(self) -> object:
        """The event id of the update that the next `session.updated` is for."""
        return self._unanswered[0][0] if self._unanswered else None

    @property
    def offers_ours(self) -> bool:
        return self.has_had_ours and not self._is_withdrawn

    def with_ours(self, tools: list[Json]) -> list[Json]:
        ours = [] if self._is_withdrawn else self._memory.ours_beside(tools)
        self.has_had_ours |= bool(ours)
        return tools + ours

    @property
    def _transcribes_for_us(self) -> bool:
        return self._memory.transcribe and self.is_conversation and not self._app_transcribes

    @property
    def hides_transcripts(self) -> bool:
        """Another server may send them unasked, and its app rely on that."""
        return self._transcribes_for_us and self.is_openai

    def _update(self, changes: Json, carries: Injection | None = None) -> ToProvider:
        """One of our own, so that a refusal costs the app nothing."""
        self._unanswered.append((id := self._ids.new(), None))
        return own_event("session.update", id, carries, session=self._shape | changes)

    def ask(self) -> list[Effect]:
        """A sideband gets no `session.created`, but an empty update is answered with it all."""
        if self.exists or self._has_asked or not self._memory.sideband:
            return []
        self._has_asked = True
        return [self._update({})]

    def created(self, event: Json) -> list[Effect]:
        """The updates that we send first."""
        session, self.exists = dig(event, "session"), True
        self.is_conversation = session.get("type", "realtime") == "realtime" and (
            "transcription" not in str(session.get("object"))
        )
        self.is_openai = self._memory.sideband or session.get("object") == "realtime.session"
        self._is_flat = "input_audio_transcription" in session
        self._shape = {} if "modalities" in session else self._shape
        if self._app_instructions is None:
            self._app_instructions = session.get("instructions")
        self._observe(session)
        self._app_transcribes |= self.is_transcribing
        if not self.is_conversation:
            self._memory.report_once(Problem.PASSED_THROUGH, "its session only transcribes.")
            return []
        declared = [] if self._given_tools is not None else self._declare(session)
        self._check_choice()
        return declared + self._enable_transcripts()

    def _declare(self, session: Json) -> list[Effect]:
        """Add our tools to those that came another way: a client secret, or a browser."""
        tools = session.get("tools") or []
        self.app_tools = [tool for tool in objects(tools) if not self._memory.is_ours(tool)]
        if self._is_withdrawn:
            return []
        if not self._memory.ours_beside(tools):
            self._declaring = self._tools_update = None
            return []
        # An update replaces the list, and what we were shown may not be all of it: a stored
        # prompt has tools of its own, and an MCP server's entry can have credentials.
        if (
            tools != objects(tools)
            or any(tool.get("type", "function") != "function" for tool in self.app_tools)
            or (session.get("prompt") and not tools)
        ):
            cause = "the session has a stored prompt, or tools that are not plain functions"
            self._memory.report_once(Problem.NO_TOOLS, f"{cause}, which ours could damage.")
            self._tools_update = None
            return []
        if self._declaring == self.app_tools:
            return []
        self._declaring = self.app_tools
        return self._set_tools(self.with_ours(self.app_tools))

    def _set_tools(self, tools: list[Json]) -> list[Effect]:
        update = self._update({"tools": tools})
        self._tools_update = self._ids.last
        return [update]

    def withdraw(self) -> list[Effect]:
        """For good. Calls that the model has begun are still ours to answer."""
        is_coming = self._tools_update is not None and not self._is_withdrawn
        self._is_withdrawn = True
        if not (self._shows_ours or is_coming):
            return []
        return self._set_tools(as_given(self.app_tools, self._given_tools))

    def _enable_transcripts(self) -> list[Effect]:
        if not self._transcribes_for_us:
            return []
        self._is_enabling_transcripts = True
        if self._is_flat:
            return [self._update({"input_audio_transcription": _TRANSCRIPTION})]
        return [self._update({"audio": {"input": {"transcription": _TRANSCRIPTION}}})]

    def _check_choice(self) -> None:
        if self.tool_choice not in (None, "auto", "required") and self._memory.declarations:
            self._memory.report_once(Problem.NO_TOOLS, "the session's tool_choice rules them out.")

    def app_updates(self, event: Json, frame: Frame) -> list[Effect]:
        """Add what is ours to the app's update."""
        session = dig(event, "session")
        if session.get("instructions") is not None:
            self._app_instructions = session["instructions"]
        effects: list[Effect] = []
        is_understood = session.get("type", "realtime") == "realtime"
        if is_understood:
            self.add_injections(session)
        if is_understood and isinstance(tools := session.get("tools"), list):
            self.app_tools = self._given_tools = objects(tools)
            session["tools"] = self.with_ours(tools)
        view = _AppView(self.app_tools, self._app_instructions)
        self._unanswered.append((event.get("event_id"), view))
        holder, key = _transcription_slot(session)
        if is_understood and key in holder:
            self._app_transcribes = holder[key] is not None
            effects = self._enable_transcripts()
        return [ToProvider(as_edited(event, frame)), *effects]

    def instruct(self, injection: Injection) -> ToProvider:
        """For a server that may keep only the newest system item, which could be the
        app's. Every server replaces its instructions whole, so they carry all that still holds."""
        kept = {"briefing": 0, "refresh": 1}.get(injection.kind, len(self._injections))
        self._injections = [*self._injections[:kept], injection]
        settings = {"instructions": self._app_instructions or ""}
        self.add_injections(settings)
        return self._update(settings, injection)

    @property
    def is_full_of_updates(self) -> bool:
        return sum(each.tokens for each in self._injections[1:]) > _UPDATE_TOKENS

    def add_injections(self, settings: Json) -> None:
        """To instructions that would replace them."""
        if self._injections and isinstance(theirs := settings.get("instructions"), str):
            texts = [theirs, *(each.text for each in self._injections)]
            settings["instructions"] = "\n\n".join(filter(None, texts))

    def updated(self, event: Json) -> tuple[bool, list[Effect]]:
        """Whether this answers an update of ours, and what follows from it."""
        session = dig(event, "session")
        current = _AppView(self.app_tools, self._app_instructions)
        expected = self._unanswered.popleft()[1] if self._unanswered else current
        if not self.exists:
            effects = self.created(event)
        else:
            self._observe(session)
            self._check_choice()
            effects = []
            if self._memory.sideband and self.is_conversation:  # The browser's updates undo ours.
                effects += self._declare(session)
                if not self.is_transcribing and not self._is_enabling_transcripts:
                    self._app_transcribes = False
                    effects += self._enable_transcripts()
        self._expected = expected or current
        if self._memory.sideband:
            self._expected = self._expected._replace(tools=self.app_tools)
        return expected is None, effects

    def refused(self, error: Json) -> object:
        """A refused update gets no `session.updated`. Returns its event id, if it was one."""
        id = error.get("event_id")
        nameless = not id and str(error.get("param")).startswith("session")
        for entry in self._unanswered:
            if nameless or (id and entry[0] == id):
                self._unanswered.remove(entry)
                if entry[0] == self._tools_update:
                    self._tools_update = None
                return entry[0]
        return None

    def disguise(self, session: Json) -> None:
        """Show the session as the app set it."""
        remove_tools(session, tool_names(self._memory.ours_beside(self._expected.tools)))
        if self._injections and session.get("instructions") != self._expected.instructions:
            session["instructions"] = self._expected.instructions
        holder, key = _transcription_slot(session)
        if self._transcribes_for_us and holder.get(key):
            holder[key] = None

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
        self._is_enabling_transcripts &= not self.is_transcribing
        self._shows_ours = any(map(self._memory.is_ours, objects(session.get("tools"))))
        self.has_had_ours |= self._shows_ours
        if self._is_withdrawn and not self._shows_ours:
            self._tools_update = None
        self.tool_choice = session.get("tool_choice")
