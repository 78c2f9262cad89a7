"""A call that is known only by its requests to a chat model."""

from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from operator import eq

from voice_context._api.context import VoiceContext
from voice_context._api.writes import Write
from voice_context._base.recent import Recent
from voice_context._base.records import CHAT_PROXY, Injection
from voice_context._engines.pieces import Piece
from voice_context._live.provider_call import ProviderCall

# The journal may end in a guess at these very words, and in a reply that nobody heard.
_UNHEARD = [None] * 5
_OVERLAP = 3  # Messages by which a request is lined up with the talk before it.


class ChatCall(ProviderCall):
    def __init__(
        self, context: VoiceContext, id: str | None, *, anonymous: bool, has_id: bool
    ) -> None:
        """It `has_id` if its requests give that, and it was not found by their history."""
        super().__init__(context, session_id=id, anonymous=anonymous, source=CHAT_PROXY)
        self._has_id = has_id
        self.talk: list[Piece] = []
        """That of the newest request, with its reply once that has ended."""
        self.asked_at = self._stored_to = self._call.clock() - timedelta.resolution
        self._written: list[Piece] = []
        self._results: Recent[object, None] = Recent()

    def begin_request(self, talk: list[Piece]) -> datetime:
        """Returns its time, by which requests are ordered however they end."""
        self.asked_at = max(self._call.clock(), self.asked_at + timedelta.resolution)
        self.talk = talk
        return self.asked_at

    async def block_for(self, talk: list[Piece], tools: list[str]) -> Injection | None:
        self._tell(partial(self._call.has_tools, tools))
        words = next((each.text for each in reversed(talk) if each.role == "user"), "")
        return await self.block(words, [*(each.text for each in talk), *_UNHEARD])

    def confirm_block(self, block: Injection, at: datetime) -> None:
        """It went with the request of that time, by which the reply is dated too."""
        self._confirm(block, at)

    def record_result_once(self, id: str, name: str, arguments: object, result: str) -> None:
        if (key := hash((id, name, result))) not in self._results:
            self._results[key] = None
            self.record_tool_result(name, arguments, result)

    def end_request(self, talk: list[Piece], at: datetime, reply: str, *, is_cut: bool) -> None:
        if at < self._stored_to and len(talk) > 2:  # A later history has all that came of it.
            return
        self._stored_to = max(self._stored_to, at)
        if at == self.asked_at and (reply := reply.strip()):
            self.talk = [*talk, Piece("assistant", reply)]
        messages = [{"role": each.role, "content": each.text} for each in talk]
        request = {"at": at, "reply": reply, "is_cut": is_cut, "has_id": self._has_id}
        shared = sum(takewhile(bool, map(eq, self._written, talk)))
        self._written = [*talk, Piece("assistant", reply)]
        write = Write("store_request", partial(dict, request, talk=messages))
        write.known = max(shared - _OVERLAP, 0)
        if storing := self._writes.add(write):
            self._across.wait_for(storing)  # For all we know, the call has ended with this.
