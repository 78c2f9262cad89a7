"""Gemini's transcript of the person can come after the reply to it has ended."""

import pytest

from tests.providers.test_gemini_machine import DONE, READY, Wire, heard, spoke, typed
from voice_context._providers.machine import Said

MOMENT, BREATH, LULL = ("wait", 0.2), ("wait", 1), ("wait", 3)
NEXT = [heard("Send it"), MOMENT, spoke("Sent"), DONE]


class Dated(Wire):
    def __init__(self):
        self.turns = []
        super().__init__()

    def take(self, effects):
        self.turns += [each for each in effects if isinstance(each, Said)]


def talk(*steps):
    wire = Dated()
    wire.play(READY, *steps)
    wire.take(wire.machine.finish())
    return [turn.text for turn in sorted(wire.turns, key=lambda turn: turn.at)]


@pytest.mark.parametrize(
    "late",
    [
        [heard("Pas"), MOMENT, heard("te it"), LULL, *NEXT],
        [heard("Paste it", finished=True), MOMENT, *NEXT],
        [heard("Paste it")],
    ],
)
def test_it_stands_before_its_reply(late):
    said = talk(spoke("Done"), DONE, BREATH, *late)
    assert said == ["Paste it", "Done", "Send it", "Sent"][: 4 if late[1:] else 2]


def test_so_does_its_last_part():
    said = talk(heard("Paste"), MOMENT, spoke("Done"), DONE, MOMENT, heard(" it"), LULL, *NEXT)
    assert said == ["Paste", "it", "Done", "Send it", "Sent"]


@pytest.mark.parametrize(
    "before",
    [
        [typed("[System: greet the caller]"), spoke("Hello"), DONE, BREATH],
        [spoke("Hello"), DONE, LULL],  # It answered a noise.
    ],
)
def test_an_answer_stays_after_a_reply_to_no_words(before):
    said = talk(*before, heard("Send it", finished=True), LULL, spoke("Sent"), DONE)
    assert said == ["Hello", "Send it", "Sent"]


def test_words_that_get_a_reply_at_once_are_its_prompt():
    assert talk(spoke("Hello"), DONE, MOMENT, *NEXT) == ["Hello", "Send it", "Sent"]


def test_so_are_words_that_get_a_slow_tool_call():
    call = ("provider", {"toolCall": {"functionCalls": [{"id": "1", "name": "weather"}]}})
    asked = [heard("Hi"), MOMENT, spoke("Shall I look?"), DONE, MOMENT]
    said = talk(*asked, heard("Yes"), MOMENT, call, LULL, spoke("Sunny"), DONE)
    assert said == ["Hi", "Shall I look?", "Yes", "Sunny"]
