"""Has the background model read each call, off every turn's path and one worker at a time.

Talk stays due until its lesson is stored, and a try is counted before the request is made. So a
failure or a crash loses nothing, and cannot cost without bound.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from voice_context._base.background import Backlog
from voice_context._base.errors import StoreBusy
from voice_context._base.person import PersonKey
from voice_context._base.problems import Problem
from voice_context._base.records import Item
from voice_context._base.settings import attempt_cap
from voice_context._journal.events import has_ended
from voice_context._journal.learning import Unread
from voice_context._learning.worker import Worker
from voice_context._memory.memory import TURNS_BETWEEN_LOOKS, Memory
from voice_context._memory.model import BackgroundModel, ModelError

if TYPE_CHECKING:
    from voice_context._learning.stretch import Stretch

NO_MODEL = (
    "learn_notes needs a language model. Set url and model under [summariser] in "
    "voice-context.toml, or pass a function as summariser."
)

_WAITING = "learning"  # The key in the commons for the people with talk still to be read.
_ANSWER_TOKENS = 2_000
_LOOK_SECONDS = 60
_QUIET_SECONDS = 300  # Talk that is in no open call has ended after this.
_UNASKED_SECONDS = 30 * 86_400  # Turning learning on must not send, and bill, years of history.
_FIRST_WAIT_SECONDS, _REST_SECONDS = 60, 6 * 3_600
_WAIT_SECONDS = 600  # For another worker.


def waiting(memory: Memory) -> list[tuple[PersonKey, str]]:
    """Each with their time zone, if they have one."""
    marks = (mark.partition(" ") for mark in memory.commons.marks(_WAITING))
    return [(PersonKey.fromhex(person), zone) for person, _, zone in marks]


class Learner:
    def __init__(
        self, memory: Memory, model: BackgroundModel, is_served: Callable[[], bool]
    ) -> None:
        self._memory, self._model, self._is_served = memory, model, is_served
        self._is_on = memory.settings.learn_notes and not memory.person.is_anonymous
        self._cap = attempt_cap(memory.settings, lambda warning: None)
        self._backlog = Backlog[None](lambda _: self.look())
        self._turns_to_a_look = 0
        self._failed: set[str] = set()
        """The sessions that this context has tried in vain."""
        self._timer: threading.Timer | None = None
        self._is_closed = False

    def count_turns(self, count: int) -> None:
        self._turns_to_a_look, self._is_closed = self._turns_to_a_look - count, False
        if self._is_on and self._turns_to_a_look <= 0:
            self._turns_to_a_look = TURNS_BETWEEN_LOOKS
            self._backlog.add(None)

    def close(self) -> None:
        """It waits only briefly. A request that is under way is paid for, so it goes on."""
        self._is_closed = True
        if self._timer:
            self._timer.cancel()
        self._backlog.flush()

    def look(self) -> None:
        """Read what is due by now, unless another worker is doing that. Never raises."""
        with self._memory.activity.tolerating(Problem.NOT_LEARNED):
            with suppress(StoreBusy):
                self._run(is_asked=False)
            self._come_back()
        if self._is_closed:
            self._memory.close()

    def run(self) -> int:
        """All that is due, however old, and without waiting for a pause. Returns the requests."""
        if not self._is_on:
            return 0
        count = self._run(is_asked=True)
        self._come_back()
        return count

    def _run(self, *, is_asked: bool) -> int:
        memory, count, failed = self._memory, 0, set[str]()
        memory.activity.flush()  # A call's last turns and its end may be waiting there.
        memory.refuse_if_overdue()
        worker = Worker(memory)
        if not self._next(failed, is_asked) and not (is_asked and worker.is_taken()):
            return 0
        if not self._model.exists:
            memory.activity.report(Problem.NOT_LEARNED, NO_MODEL)
            return 0
        from voice_context._learning.answer import Nonsense

        in_a_row = 0
        with worker.leased(_WAIT_SECONDS * is_asked):
            while in_a_row < self._cap and (stretch := self._next(failed, is_asked)):
                if not (is_asked or self._model.is_ready()):
                    break
                try:
                    count, in_a_row = count + self._read(stretch, worker), 0
                except (ModelError, Nonsense) as error:
                    in_a_row += 1
                    failed.add(stretch.turns[0].session)
                    self._failed |= failed
                    memory.activity.report(Problem.NOT_LEARNED, f"{error}.")
        return count

    def _next(self, failed: set[str], is_asked: bool) -> "Stretch | None":
        from voice_context._learning.stretch import (
            LEAST_OF_A_LIVE_CALL,
            PAUSE_SECONDS,
            next_stretch,
        )

        now = self._memory.clock().timestamp()
        since = 0 if is_asked else now - _UNASKED_SECONDS
        with self._memory.store.snapshot() as journal:
            unread = journal.learning.unread(since, self._cap)
            due = [each for each in unread if each.session not in failed]
            if not due or journal.state.paused:
                return None
            live = self._memory.activity.live_sessions(journal)
            ended = journal.events.ended_lately()
            for each in due:
                quiet = now - each.last_at
                if each.session in live:
                    is_over = quiet > PAUSE_SECONDS
                else:
                    has_hung_up = has_ended(ended, each.session, each.last_at)
                    is_over = is_asked or has_hung_up or quiet > _QUIET_SECONDS
                has_paused = each.last_at - each.first_at > PAUSE_SECONDS
                may_be_due = is_over or has_paused or each.characters >= LEAST_OF_A_LIVE_CALL
                if not (may_be_due and self._may_try(each, now, is_asked)):
                    continue
                if stretch := next_stretch(journal, each, is_over=is_over):
                    return stretch
        return None

    def _may_try(self, talk: Unread, now: float, is_asked: bool) -> bool:
        """Each round of tries ends in a rest. Whoever has mended a setting need not wait for it."""
        tries = talk.tries % self._cap
        if talk.tries and not tries:
            is_afresh = is_asked and talk.session not in self._failed
            return is_afresh or abs(now - talk.tried_at) >= _REST_SECONDS
        wait = min(_FIRST_WAIT_SECONDS * 5 ** max(tries - 1, 0), _REST_SECONDS)
        return is_asked or abs(now - talk.tried_at) >= wait

    def _read(self, stretch: "Stretch", worker: Worker) -> bool:
        from voice_context._learning.answer import Answer, parse_answer
        from voice_context._learning.lesson import Lesson
        from voice_context._learning.prompt import prompt_for

        memory = self._memory
        answer, shown = Answer([], [], ""), list[Item]()
        has_said_something = any(turn.role == "user" for turn in stretch.talk)
        if is_worth_asking := has_said_something or bool(stretch.prior and stretch.talk):
            prompt, shown = prompt_for(stretch, memory.now())
            with worker.transaction() as journal:
                journal.learning.count_try(stretch.turns, journal.now)
            answer = parse_answer(self._model.ask(prompt, _ANSWER_TOKENS, as_json=True))
        lesson = Lesson(memory, stretch, shown, answer)
        with worker.transaction(publishing=True) as journal:
            if lesson.is_outdated(journal):
                journal.learning.forget_tries(stretch.turns)
                return False
            lesson.store(journal)
        return is_worth_asking

    def _come_back(self) -> None:
        """While talk is left: any sidecar comes by the mark, and a program by its own timer."""
        memory = self._memory
        with memory.store.snapshot() as journal:
            is_left = journal.learning.unread(memory.clock().timestamp() - _UNASKED_SECONDS)
        person = f"{memory.person.hex()} {memory.settings.timezone or ''}"
        if not is_left:
            memory.commons.unmark(_WAITING, person)
            self._turns_to_a_look = 0
            return
        memory.commons.mark(_WAITING, person, time.time() + _UNASKED_SECONDS)
        if not (self._is_closed or self._is_served() or (self._timer and self._timer.is_alive())):
            self._timer = threading.Timer(_LOOK_SECONDS, self._backlog.add, [None])
            self._timer.name, self._timer.daemon = "voice-context-learning", True
            with suppress(RuntimeError):  # Python is shutting down.
                self._timer.start()
