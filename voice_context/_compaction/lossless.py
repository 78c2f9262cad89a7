"""The built-in engine: a summary, then a fresh tail, with all that it drops in the journal."""

import re
from dataclasses import dataclass
from typing import Any

from voice_context._compaction import messages as chat
from voice_context._compaction.archive import Archive, Entry, entries_of
from voice_context._compaction.engine import ContextEngine
from voice_context._compaction.lines import Line, lines_of
from voice_context._compaction.past import Past
from voice_context._compaction.prompt import marked
from voice_context._frame import CLOSING, OPENING, extended, framed, quoted, without_frames
from voice_context._records import Json
from voice_context._store.store import Store
from voice_context._text import shorten

_SUMMARY_TOKENS = 1_000
_SMALLEST_SPLIT_TOKENS = 40
_REQUEST_CHARS = 400
_REQUEST = "The user's latest request was: "
_FOR_GUESTS = "This is a compaction of earlier talk. The detail was not kept."
# The count lives in the message, so it stays right if a host hands back an older list.
_COUNT = "It stands for the first {} messages."
_ENDING = re.compile(_COUNT.format(r"(\d{1,12})") + "\n" + re.escape(CLOSING) + r"\Z")


@dataclass(frozen=True)
class _Earlier:
    """What our last summary message said."""

    count: int = 0
    text: str = ""
    request: str = ""


class LosslessEngine(ContextEngine):
    """One for each session. Without an archive, as for a guest, it never touches the journal."""

    def __init__(self, store: Store, session: str, archive: Archive | None) -> None:
        self._store, self._session, self._archive = store, session, archive
        self._can_rebuild = False  # Whether the journal has all that our last summary drew on.

    def update_from_response(self, usage: Json) -> None:
        """Nothing to learn: `current_tokens` already reflects it."""

    def should_compress(self, prompt_tokens: int) -> bool:
        return prompt_tokens >= self.threshold_tokens

    def observe(self, messages: list[Any]) -> None:
        if self._archive:
            earlier, talk = _without_summary(messages[chat.head_length(messages) :])
            self._archive.observe(earlier.count + sum(map(_is_talk, talk)))

    def compress(self, messages: list[Any], current_tokens: int) -> list[Any]:
        head = messages[: chat.head_length(messages)]
        earlier, talk = _without_summary(messages[len(head) :])
        size = chat.size_of(messages[len(head) :])
        fixed = max(current_tokens - size, chat.size_of(head))
        # Half, so that the next compaction is far off, and so that one after an overflow helps.
        room = min(max(self.threshold_tokens - fixed, self.threshold_tokens // 4), size) // 2
        summary_tokens = min(room // 3, _SUMMARY_TOKENS)
        cut, tail = _fresh_tail(talk, room - summary_tokens)

        dropped: list[Entry] = []
        place = earlier.count
        for old, new in zip(talk, [None] * cut + tail, strict=True):
            if _is_talk(old):
                if new is not old:
                    dropped += entries_of(self._store, place, chat.view(old))
                place += 1
        count = earlier.count + sum(map(_is_talk, talk[:cut]))
        lines, can_rebuild = self._lines(earlier, dropped, tail)
        request = "" if _last_request(tail) else _last_request(talk) or earlier.request
        summary = self._summary(lines, summary_tokens, request, count)
        result = [*head, summary, *(each for each in talk[:cut] if not chat.view(each)), *tail]
        if chat.size_of(result) >= chat.size_of(messages):
            return messages
        self._can_rebuild = can_rebuild
        if self._archive:
            self._archive.keep(dropped)
        return result

    def _lines(
        self, earlier: _Earlier, dropped: list[Entry], tail: list[Any]
    ) -> tuple[list[Line], bool]:
        """What to summarise. The journal's summaries are preferred to a summary of our summary."""
        carried = lines_of(earlier.text, self._store.clock())
        if archive := self._archive:
            with self._store.tolerating("Stored summaries were not used", self._session):
                # In this order, an entry that is being written shows twice rather than never.
                waiting = {entry.key: entry for entry in archive.waiting() + dropped}
                fresh = [entry.line for entry in archive.unstored(list(waiting.values()))]
                shown = {chat.text_of(chat.view(each)).strip() for each in tail}
                shown |= {line.text for line in fresh}
                past = Past(self._store).lines(session=self._session, until=None)
                past = [line for line in past if line.text not in shown]
                carried = [] if self._can_rebuild else carried
                return [*carried, *past, *fresh], not carried and archive.takes_all(dropped)
        return [*carried, *(entry.line for entry in dropped)], False

    def _summary(self, lines: list[Line], tokens: int, request: str, count: int) -> Json:
        from voice_context._compaction.summarising import without_model  # Slow to import.

        text = without_model(lines, tokens).text if lines else ""
        if self._archive:
            block = marked(text)
        else:
            block = framed([_FOR_GUESTS, *map(quoted, text.splitlines())])
        # A long tool loop pushes out the very message that started it.
        asked = [_REQUEST + quoted(shorten(request, _REQUEST_CHARS))] if request else []
        # Not a system message: stored text must not gain that authority.
        return {"role": "user", "content": extended(block, [*asked, _COUNT.format(count)])}


def _is_talk(entry: object) -> bool:
    """Our injected blocks come and go, so they have no place in the conversation."""
    message = chat.view(entry)
    said = without_frames(chat.text_of(message)).strip()
    return bool(said or chat.calls_of(message) or chat.attachments(message))


def _last_request(talk: list[Any]) -> str:
    asked = (each for each in map(chat.view, reversed(talk)) if each.get("role") == "user")
    texts = (without_frames(chat.text_of(each)).strip() for each in asked)
    return next(filter(None, texts), "")


def _without_summary(messages: list[Any]) -> tuple[_Earlier, list[Any]]:
    earlier, talk = _Earlier(), []
    for message in messages:
        text = chat.text_of(chat.view(message))
        if text.startswith(OPENING) and (ending := _ENDING.search(text)) and not _is_talk(message):
            lines = text.splitlines()
            asked = (line[len(_REQUEST) + 1 : -1] for line in lines if line.startswith(_REQUEST))
            said = "\n".join(line[1:-1] for line in lines if line.startswith('"'))
            earlier = _Earlier(int(ending[1]), said, next(asked, ""))
        else:
            talk.append(message)
    return earlier, talk


def _fresh_tail(talk: list[Any], room: int) -> tuple[int, list[Any]]:
    """How many entries go, and the rest, of which the oldest may have been split."""
    tail: list[Any] = []
    for group in reversed(chat.groups_of(talk)):
        if (size := chat.size_of(group)) <= room:
            tail, room = group + tail, room - size
            continue
        bare = chat.size_of([chat.split(each, 0) for each in group])
        fits = room - bare >= _SMALLEST_SPLIT_TOKENS
        # The newest stays if it can: it is what the model must answer, or awaits a result.
        newest = not any(map(_is_talk, tail))
        only_arguments = bare > max(room, size // 2) and chat.calls_of(chat.view(group[0]))
        if fits or (newest and (chat.unpaired(group) or not only_arguments)):
            texts = sum(1 for each in group if chat.text_of(chat.view(each))) or 1
            share = max(room - bare, _SMALLEST_SPLIT_TOKENS) // texts
            tail = [chat.split(each, share) if _is_talk(each) else each for each in group] + tail
        break
    return len(talk) - len(tail), tail
