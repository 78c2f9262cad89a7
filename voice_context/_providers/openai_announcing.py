"""An announcement on OpenAI Realtime: its items, a response of our own, and the clearing up.

It is in the conversation, and not in the response's `instructions`: those would replace the app's,
and the model could not answer a question about what it had said.
"""

from dataclasses import dataclass, field

from voice_context._base.frame import news_and_request
from voice_context._base.problems import Problem
from voice_context._base.records import Injection, Json
from voice_context._providers.lull import REPLY_SECONDS
from voice_context._providers.machine import (
    Delivered,
    Effect,
    Frame,
    MemoryPort,
    OwnIds,
    dig,
    message_item,
    own_event,
)
from voice_context._providers.openai_floor import Floor
from voice_context._providers.openai_responses import BUSY


@dataclass
class _Attempt:
    announcement: Injection
    at: float
    items: list[str] = field(default_factory=list)
    """Those to delete when it ends."""
    kept: str = ""
    """The one of them that stays if the model spoke."""
    request: str = ""
    """The id of our `response.create`."""
    response: object = None
    has_rival: bool = False
    """Someone else may have begun the response that comes next."""
    is_withdrawn: bool = False
    is_spoken: bool = False


class Announcing:
    def __init__(self, memory: MemoryPort, ids: OwnIds, floor: Floor) -> None:
        self._memory, self._ids, self._floor = memory, ids, floor
        self._attempt: _Attempt | None = None
        self._tag = ids.new()  # A metadata key, as for a follow-up.
        self._tidying = OwnIds()  # Events whose refusal does no harm.
        self._held: list[Frame] = []

    @property
    def is_under_way(self) -> bool:
        return self._attempt is not None

    @property
    def is_responding(self) -> bool:
        return bool(self._attempt and self._attempt.response)

    def begin(self, announcement: Injection, *, is_openai: bool) -> list[Effect]:
        self._attempt = attempt = _Attempt(announcement, self._memory.now())
        attempt.has_rival = self._memory.sideband  # The browser's requests do not pass us.
        # Another server may keep only the newest system item. Its chat template may also need
        # the roles to alternate, so there the request is a turn, and stays with its reply.
        role = "system" if is_openai else "user"
        effects: list[Effect] = []
        for text in news_and_request(announcement.text) if is_openai else [announcement.text]:
            attempt.items.append(id := self._ids.new())
            item = message_item(id, role, text)
            effects.append(own_event("conversation.item.create", self._ids.new(), item=item))
        attempt.kept, attempt.request = attempt.items[0], self._ids.new()
        options = {"tool_choice": "none", "metadata": {self._tag: attempt.request}}
        return [*effects, own_event("response.create", attempt.request, response=options)]

    def holds(self, event: Json, frame: Frame) -> bool:
        """The provider would refuse the app's request while ours is under way."""
        is_request = event.get("type") == "response.create"
        if is_request and self._attempt and dig(event, "response").get("conversation") != "none":
            self._held.append(frame)
            return True
        return False

    def released(self) -> list[Frame]:
        """The app's requests that need wait no longer."""
        if self._attempt:
            return []
        held, self._held = self._held, []
        return held

    def untag(self, event: Json) -> bool:
        """Returns whether the event had our tag, which the app is not to see."""
        response = dig(event, "response")
        if self._tag not in (metadata := dig(response, "metadata")):
            return False
        response["metadata"] = {k: v for k, v in metadata.items() if k != self._tag} or None
        return True

    def hear(self, event: Json) -> list[Effect]:
        if (attempt := self._attempt) is None:
            return []
        type, response = str(event.get("type")), dig(event, "response")
        if attempt.response is None:
            attempt.has_rival |= type.startswith("input_audio_buffer.")
            return self._started(attempt, response) if type == "response.created" else []
        if type == "response.done" and response.get("id") == attempt.response:
            status = response.get("status") or "completed"
            spoken = self._spoken(attempt) if status == "completed" else []
            if not attempt.is_spoken and status != "cancelled":
                self._failed(f"the response to an announcement ended as {status}.")
            return spoken + self.end()
        is_output = type.endswith(".delta") and event.get("response_id") == attempt.response
        return self._spoken(attempt) if is_output and not attempt.is_withdrawn else []

    def _started(self, attempt: _Attempt, response: Json) -> list[Effect]:
        is_tagged = dig(response, "metadata").get(self._tag) == attempt.request
        if not is_tagged and attempt.has_rival:  # Not every server echoes metadata.
            return []
        attempt.response = response.get("id")
        if not (is_tagged and self._floor.user_speaks):
            return []
        # The user began before this did, so the provider will not stop it by itself.
        attempt.is_withdrawn = True
        return [own_event("response.cancel", self._tidying.new(), response_id=attempt.response)]

    def _spoken(self, attempt: _Attempt) -> list[Effect]:
        """From its first word it counts: the person who breaks in has chosen to."""
        if attempt.is_spoken:
            return []
        attempt.is_spoken = True
        attempt.items.remove(attempt.kept)
        self._floor.lull.succeeded()
        return [Delivered(attempt.announcement)]

    def refused(self, error: Json) -> list[Effect] | None:
        """None if this error is not about an announcement."""
        id, attempt, is_busy = error.get("event_id"), self._attempt, error.get("code") == BUSY
        if id in self._tidying:
            return []
        if attempt is None:
            return None
        if id != attempt.request and not (is_busy and not id and attempt.response is None):
            return None
        if is_busy:
            self._floor.lull.expect_reply()
        else:
            self._failed(str(error.get("message")))
        return self.end()

    def tick(self) -> list[Effect]:
        attempt = self._attempt
        if not attempt or attempt.response or self._memory.now() - attempt.at < REPLY_SECONDS:
            return []
        self._failed("it did not answer the request for an announcement.")
        return self.end()

    def _failed(self, cause: str) -> None:
        self._memory.report_once(Problem.PROVIDER_REFUSED, cause)
        self._floor.lull.failed()

    def end(self) -> list[Effect]:
        """Leave no order behind that the model could obey again."""
        attempt, self._attempt = self._attempt, None
        ids = attempt.items if attempt else []
        return [own_event("conversation.item.delete", self._tidying.new(), item_id=i) for i in ids]
