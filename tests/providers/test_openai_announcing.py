"""When the OpenAI machine announces, and who wins a race. Frames move one at a time."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.standins.openai import BUSY, Hold, script, text_of
from tests.providers.test_openai_machine import THEIRS, Wire
from voice_context._base.frame import SPEAK_UP, as_announcement
from voice_context._base.records import Injection
from voice_context._providers.machine import Delivered

NEWS = "The agent has finished"
ANNOUNCEMENT = Injection(id=1, kind="announcement", text=as_announcement([NEWS]), tokens=90)
TEN_SECONDS = " ".join(["word"] * 500)
TYPED = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hello"}]}


def obedient(window):
    return "It is done." if SPEAK_UP in text_of(window.items[-1]) else "Okay."


class Announced(Wire):
    def __init__(self, model=obedient, **options):
        self.delivered = 0
        super().__init__(model, **options)

    def apply(self, effects):
        self.delivered += sum(isinstance(each, Delivered) for each in effects)
        super().apply(effects)

    def offer(self, after=0):
        """Returns whether the machine took it."""
        self.now += after
        self.apply(self.machine.tick())
        self.apply(effects := [] if self.delivered else self.machine.announce(ANNOUNCEMENT))
        return bool(effects)

    def exchange(self):
        self.provider.say("Go on")
        self.settle()

    @property
    def spoken(self):
        return [text_of(item) for reply in self.replies() for item in reply["output"]]

    @property
    def shows_nothing_of_ours(self):
        return "vc_" not in json.dumps(self.seen) and not self.events("error")


def test_the_app_sees_an_ordinary_response_and_no_order_stays_behind():
    wire = Announced(session={"instructions": "Be Ada."})
    assert not wire.offer(after=1) and wire.offer(after=1)
    wire.settle()
    (window,) = wire.provider.windows
    assert window.instructions == "Be Ada." and NEWS in window.text and window.tools == []
    assert wire.spoken == ["It is done."] and wire.delivered == 1
    wire.exchange()
    later = wire.provider.windows[-1]
    assert NEWS in later.text and SPEAK_UP not in later.text and later.tools
    assert wire.shows_nothing_of_ours and wire.provider.errors == wire.problems == []


def test_another_server_gets_a_turn_that_is_not_taken_for_the_persons():
    wire = Announced(one_system_item=True)
    assert wire.offer(after=2)
    wire.settle()
    assert [item["role"] for item in wire.provider.items] == ["user", "assistant"]
    assert [(each.role, each.text) for each in wire.said] == [("assistant", "It is done.")]
    assert wire.provider.session["instructions"] == "" and wire.shows_nothing_of_ours


@pytest.mark.parametrize(("format", "seconds"), [("audio/pcm", 10), ("audio/pcmu", 60)])
def test_it_waits_for_what_is_still_playing(format, seconds):
    wire = Announced(script(TEN_SECONDS))
    wire.provider.session["audio"]["output"]["format"] = {"type": format}
    wire.do("update")
    wire.settle()
    wire.exchange()
    assert not wire.offer(after=seconds + 1.9) and wire.offer(after=0.2)


def test_what_was_truncated_is_not_waited_for():
    wire = Announced(script(TEN_SECONDS))
    wire.exchange()
    id = wire.replies()[0]["output"][0]["id"]
    wire.send("conversation.item.truncate", item_id=id, content_index=0, audio_end_ms=100)
    wire.settle()
    assert wire.offer(after=2)


def test_a_provider_that_plays_the_audio_says_when_it_has_stopped():
    wire = Announced()
    wire.provider._emit("output_audio_buffer.started", response_id="r")
    wire.settle()
    assert not wire.offer(after=60)
    wire.provider._emit("output_audio_buffer.stopped", response_id="r")
    wire.settle()
    assert not wire.offer(after=1) and wire.offer(after=1)


def test_it_waits_for_speech_and_for_a_slow_reply():
    wire = Announced(script(Hold("Okay.")))
    wire.provider.start_speaking()
    wire.settle()
    assert not wire.offer(after=600)
    wire.provider.stop_speaking("Go on")
    wire.do("provider to relay", 2)
    assert not wire.offer(after=10)
    wire.settle()
    assert not wire.offer(after=600)
    wire.provider.resume()
    wire.settle()
    assert wire.offer(after=2)


def test_it_waits_for_the_apps_tool_and_the_reply_to_it():
    wire = Announced(script(THEIRS, "Sunny."))
    wire.provider.say("Weather?")
    wire.finish_response()
    wire.flow("provider to relay")
    assert not wire.offer(after=60)
    wire.settle()
    assert wire.spoken[-1] == "Sunny." and wire.offer(after=3)


def test_without_turn_detection_audio_means_that_the_person_speaks():
    wire = Announced(session={"audio": {"input": {"turn_detection": None}}})
    wire.now += 60
    wire.send("input_audio_buffer.append", audio=base64.b64encode(bytes(960)).decode())
    wire.settle()
    assert not wire.offer(after=1) and wire.offer(after=1)


@pytest.mark.parametrize("has_id", [True, False])
def test_when_the_user_gets_in_first_it_comes_later(has_id):
    wire = Announced(busy_has_event_id=has_id)
    assert wire.offer(after=2)
    wire.provider.say("Go on")
    wire.settle()
    assert [error["code"] for error in wire.provider.errors] == [BUSY]
    assert not wire.delivered and NEWS not in wire.provider.window().text
    assert wire.offer(after=3)
    wire.settle()
    assert wire.spoken == ["Okay.", "It is done."] and wire.delivered == 1
    assert wire.shows_nothing_of_ours and wire.problems == []


def test_it_gives_way_to_speech_that_began_as_it_was_sent():
    wire = Announced()
    assert wire.offer(after=2)
    wire.provider.start_speaking()
    wire.settle()
    assert wire.spoken == [] and not wire.delivered
    wire.provider.stop_speaking("Go on")
    wire.settle()
    assert wire.offer(after=3) and wire.shows_nothing_of_ours


def test_what_the_app_asks_meanwhile_is_answered_next_and_recorded():
    wire = Announced(script("It is done.", "Hello to you."))
    assert wire.offer(after=2)
    wire.send("conversation.item.create", item=TYPED)
    wire.send("response.create")
    wire.settle()
    assert wire.spoken == ["It is done.", "Hello to you."] and wire.provider.errors == []
    assert [each.text for each in wire.said] == ["It is done.", "Hello", "Hello to you."]


def test_a_response_that_fails_is_reported_and_tried_ever_more_rarely():
    wire = Announced(lambda window: Hold())
    for wait in (2, 10, 20):
        assert not wire.offer(after=wait - 1) and wire.offer(after=1)
        wire.settle()
        wire.provider._end(wire.provider.active, "failed")
        wire.settle()
    assert not wire.delivered and wire.provider.items == []
    assert len(wire.problems) == 1 and "ended as failed" in wire.problems[0]


def test_a_request_that_is_never_answered_does_not_hold_the_apps_for_good():
    wire = Announced(script())
    assert wire.offer(after=2)
    wire.to_provider.pop()
    wire.send("response.create")
    wire.settle()
    assert not wire.offer(after=15)
    wire.settle()
    assert wire.spoken == ["Okay."] and not wire.delivered


LEGS = ["app to relay", "relay to provider", "provider to relay", "relay to app", "generate"]
STEPS = st.tuples(st.sampled_from([*LEGS, "speak", "offer", "offer"]), st.integers(1, 6))


@given(st.lists(STEPS, max_size=40), st.booleans())
def test_in_any_order_it_is_delivered_once_and_unseen(steps, has_id):
    wire = Announced(busy_has_event_id=has_id, transcribe=True)
    for action, times in steps:
        if action != "offer":
            wire.do(action, times)
        elif not wire.machine._announcing.is_under_way:  # No leg takes many seconds.
            wire.offer(after=times)
    if wire.provider.speaking:
        wire.do("speak")
    wire.settle()
    wire.offer(after=60)
    wire.settle()
    assert wire.delivered == 1 and wire.shows_nothing_of_ours and wire.problems == []
    text = wire.provider.window().text
    assert text.count(NEWS) == 1 and SPEAK_UP not in text
