"""Gemini Live's state machine, over orders of events that a socket test cannot force."""

import base64
import json
from collections import Counter, deque
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.standins.gemini import AUDIO, Close, Gemini
from voice_context import Injection
from voice_context._base.frame import framed
from voice_context._providers.gemini import GeminiLive
from voice_context._providers.machine import CallTools, MemoryPort, Said, ToApp, ToProvider
from voice_context._voice.sentences import cue, injected

OURS = "recent_context"
NEWS = "News of ours"
SETUP = {
    "model": "models/gemini-3.8-live",
    "tools": [{"function_declarations": [{"name": "weather"}]}],
}


class Wire:
    """A machine, and all that it has given out."""

    def __init__(self, setup=SETUP, *, transcribe=False, news=False):
        self.now, self.news = 0.0, news
        self.problems, self.results = [], []
        self.to_app, self.to_provider, self.said, self.running = [], deque(), [], None
        memory = MemoryPort(
            declarations=[{"name": OURS}],
            now=lambda: self.now,
            injection=self._injection,
            record_tool_result=lambda *result: self.results.append(result),
            report=lambda problem, cause: self.problems.append(problem.because(cause)),
            transcribe=transcribe,
        )
        self.machine = GeminiLive(memory)
        self.app({"setup": setup})

    def _injection(self):
        news, self.news = self.news, False
        return SimpleNamespace(text=NEWS) if news else None

    def take(self, effects):
        for effect in effects:
            match effect:
                case ToApp(frame):
                    self.to_app.append(frame)
                case ToProvider(frame):
                    self.to_provider.append(frame)
                case CallTools(calls):
                    self.running = calls
                case Said(role, text, _, interrupted):
                    self.said.append((role, text, interrupted))

    def app(self, message):
        self.take(self.machine.from_app(json.dumps(message)))

    def provider(self, message):
        frame = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.take(self.machine.from_provider(frame))

    def finish_tools(self):
        if calls := self.running:
            self.running = None
            self.take(self.machine.answered([{"state": "ours"} for _ in calls]))

    def wait(self, seconds):
        self.now += seconds
        self.take(self.machine.tick())

    def play(self, *steps):
        for side, message in steps:
            getattr(self, side)(message)
            self.finish_tools()

    @property
    def has_injected(self):
        return any(NEWS in frame for frame in self.to_provider)


def without_us(frame, own_ids, hidden):
    """What the app would have got, had we asked for no tool and no transcript."""
    message = json.loads(frame)
    for kind, key, is_ours in (
        ("toolCall", "functionCalls", lambda call: call["id"] in own_ids),
        ("toolCallCancellation", "ids", lambda id: id in own_ids),
    ):
        if kind in message:
            message[kind][key] = [each for each in message[kind][key] if not is_ours(each)]
            return message if message[kind][key] else None
    if "serverContent" in message:
        content = {k: v for k, v in message["serverContent"].items() if k not in hidden}
        return {**message, "serverContent": content} if content else None
    return message


def is_ending(message):
    content = message.get("serverContent", {})
    return "usageMetadata" in message or content.keys() & {"generationComplete", "turnComplete"}


def ends_after_calls(frames, own_ids):
    """The places of the frames that end a turn whose last act was a call of ours."""
    places, follows_ours = set(), False
    for place, message in enumerate(map(json.loads, frames)):
        if batch := message.get("toolCall"):
            follows_ours = all(call["id"] in own_ids for call in batch["functionCalls"])
        if follows_ours and is_ending(message):
            places.add(place)
        if message.get("serverContent", {}).keys() & {"modelTurn", "interrupted", "turnComplete"}:
            follows_ours = False
    return places


class World:
    """An app, the machine and the stand-in, with frames in flight between them."""

    def __init__(self, model, transcribe):
        self.wire = Wire({**SETUP, "model": f"models/{model}"}, transcribe=transcribe)
        self.service, self.emitted, self.in_flight = Gemini(lambda call: None), [], deque()
        self.call = self.service.connect(self._emit)
        self.issued, self.unanswered, self.answers, self._read = {}, [], Counter(), 0
        self.settle()

    def _emit(self, frame):
        assert not isinstance(frame, Close), frame
        self.emitted.append(frame)
        self.in_flight.append(frame)

    def up(self):
        if self.wire.to_provider:
            frame = self.wire.to_provider.popleft()
            self.call.receive(frame)
            if (last := self.call.received[-1])[0] == "toolResponse":
                self.answers.update(each["id"] for each in last[1]["functionResponses"])

    def down(self):
        if self.wire.running:
            self.wire.finish_tools()
        elif self.in_flight:
            self.wire.provider(self.in_flight.popleft())
        for frame in self.wire.to_app[self._read :]:
            self.unanswered += json.loads(frame).get("toolCall", {}).get("functionCalls", [])
        self._read = len(self.wire.to_app)

    def settle(self):
        while self.wire.to_provider or self.in_flight or self.wire.running:
            self.up()
            self.down()

    def batch(self, *names):
        self.issued.update(zip(self.call.call_tools(*names), names, strict=True))

    def cancel(self, index):
        if ids := list(self.call.open_calls):
            self.call.cancel(ids[index])

    def answer(self, index):
        if self.unanswered:
            call = self.unanswered.pop(index)
            response = {"id": call["id"], "name": call["name"], "response": {"sky": "clear"}}
            self.wire.app({"tool_response": {"function_responses": [response]}})

    def news(self):
        self.wire.news = True


STEPS = st.one_of(
    st.lists(st.sampled_from([OURS, "weather"]), min_size=1, max_size=3).map(
        lambda names: ("batch", *names)
    ),
    st.tuples(st.sampled_from(["cancel", "answer"]), st.sampled_from([0, -1])),
    st.tuples(st.sampled_from(["up", "down", "settle", "news", "call.complete"])),
    st.tuples(st.sampled_from(["call.speak", "call.hear"]), st.just("Some words")),
    st.tuples(st.just("wire.wait"), st.sampled_from([0.2, 3, 20])),
    st.just(("wire.app", {"realtime_input": {"text": "Typed"}})),
    st.just(("wire.app", {"contextUpdate": {"tools": {"tools": SETUP["tools"]}}})),
)


def take_step(world, name, *arguments):
    owner, _, method = name.rpartition(".")
    getattr(getattr(world, owner) if owner else world, method)(*arguments)


@settings(max_examples=100)
@given(
    steps=st.lists(STEPS, min_size=5, max_size=30),
    model=st.sampled_from(["gemini-3.8-live", "gemini-3.1-flash-live-preview"]),
    transcribe=st.booleans(),
)
def test_each_call_gets_one_answer_and_the_app_sees_nothing_of_ours(steps, model, transcribe):
    world = World(model, transcribe)
    for step in steps:
        take_step(world, *step)
    world.settle()
    while world.unanswered:
        world.answer(0)
        world.settle()

    for id in world.issued:
        assert world.answers[id] in ((0, 1) if id in world.call.cancelled else (1,))
    own_ids = {id for id, name in world.issued.items() if name == OURS}
    hidden = {"inputTranscription", "outputTranscription"}
    expected = [without_us(frame, own_ids, hidden) for frame in world.emitted]
    # Only the end of a turn that called us may be missing or late. Other tests say when.
    movable = ends_after_calls(world.emitted, own_ids)
    steady = [
        (f, m)
        for i, (f, m) in enumerate(zip(world.emitted, expected, strict=True))
        if m and i not in movable
    ]
    seen = list(map(json.loads, world.wire.to_app))
    rest = iter(seen)
    assert all(message in rest for _, message in steady)
    assert [m for m in seen if not is_ending(m)] == [m for _, m in steady if not is_ending(m)]
    assert str(seen).count("turnComplete") <= str(expected).count("turnComplete")
    untouched = [frame for frame, message in steady if json.loads(frame) == message]
    assert set(untouched) <= set(world.wire.to_app)  # Byte for byte.


@settings(max_examples=60)
@given(steps=st.lists(STEPS.filter(lambda step: step != ("wire.wait", 20)), max_size=20))
def test_with_no_frame_in_flight_an_injection_disturbs_nothing(steps):
    world = World("gemini-3.8-live", transcribe=True)
    for step in steps:
        # Speech that has been quiet for long is taken to be over, so keep it going.
        if world.call.user_speaking and step[0] in ("wire.wait", "call.complete"):
            step = ("call.hear", "and more")
        take_step(world, *step)
        world.settle()
        world.news()
        world.wire.wait(0)
        world.settle()
    assert world.call.disturbances == []


def content(**fields):
    return "provider", {"serverContent": fields}


def heard(text, **more):
    return content(inputTranscription={"text": text, **more})


def spoke(text):
    return content(outputTranscription={"text": text})


def typed(text):
    return "app", {"realtimeInput": {"text": text}}


def calls(name, **id):
    return "provider", {"toolCall": {"functionCalls": [{"name": name, **id}]}}


def answers(name, **more):
    response = {"name": name, "response": {}, **more}
    return "app", {"toolResponse": {"functionResponses": [response]}}


READY = ("provider", {"setupComplete": {}})
DONE, INTERRUPTED = content(turnComplete=True), content(interrupted=True)
REPLY = [spoke("Okay."), DONE]


@pytest.mark.parametrize(
    ("busy", "over"),
    [
        ([heard("So")], REPLY),
        ([typed("So")], REPLY),
        ([spoke("Well")], [DONE]),
        ([spoke("Well"), INTERRUPTED, DONE], REPLY),
        ([spoke("Well"), typed("So"), DONE], REPLY),
        ([spoke("Well"), content(turnComplete=True, interactionStatus="IN_PROGRESS")], REPLY),
        ([calls("weather", id="1"), DONE, ("wait", 60)], [answers("weather", id="1"), *REPLY]),
        ([calls("weather")], [answers("weather"), *REPLY]),
        ([calls("weather", id="1")], [answers("weather"), *REPLY]),
        # The turn that made the call ends after its answer has gone; the reply is still to come.
        ([calls(OURS, id="1"), DONE], REPLY),
        ([calls("weather", id="1"), answers("weather", id="1"), DONE], REPLY),
        (
            [("app", {"realtime_input": {"activity_start": {}}}), ("wait", 60)],
            [("app", {"realtime_input": {"activity_end": {}}}), *REPLY],
        ),
        ([heard("A cough")], [("wait", 20)]),
    ],
)
def test_an_injection_waits_for_a_quiet_moment(busy, over):
    wire = Wire()
    wire.play(READY, busy[0])
    wire.news = True
    wire.play(*busy[1:], ("wait", 1))
    assert not wire.has_injected
    wire.play(*over)
    assert json.loads(wire.to_provider[-1]) == {
        "clientContent": {
            "turns": [{"role": "user", "parts": [{"text": NEWS}]}],
            "turnComplete": False,
        }
    }


def test_nothing_is_injected_into_the_apps_seed_history():
    wire = Wire({**SETUP, "history_config": {"initial_history_in_client_content": True}})
    wire.news = True
    wire.play(READY, ("wait", 60))
    assert not wire.has_injected
    turns = [{"role": "user", "parts": [{"text": "Old history"}]}]
    wire.play(("app", {"client_content": {"turns": turns, "turn_complete": True}}), ("wait", 60))
    assert wire.has_injected and wire.said == []


@pytest.mark.parametrize(
    ("steps", "turns"),
    [
        ([heard("Pas"), spoke("Do"), heard("te it"), spoke("ne"), DONE], ["Paste it", "Done"]),
        ([spoke("Done"), heard("Paste it", finished=True), DONE], ["Paste it", "Done"]),
        (
            [heard("Go"), spoke("Well"), heard("No, "), INTERRUPTED, DONE, heard("stop"), *REPLY],
            ["Go", "Well", "No, stop", "Okay."],
        ),
        ([spoke("Hello"), typed("Stop"), INTERRUPTED, DONE, *REPLY], ["Hello", "Stop", "Okay."]),
        (
            [heard("Go"), spoke("We"), typed("Stop"), spoke("ll"), INTERRUPTED, DONE],
            ["Go", "Well", "Stop"],
        ),
        ([heard("Anyone?"), ("wait", 20), heard("Hello?")], ["Anyone?", "Hello?"]),
        ([content(modelTurn={"parts": [{"text": "Hm", "thought": True}, {"text": "Hi"}]})], ["Hi"]),
    ],
)
def test_fragments_become_turns_in_spoken_order(steps, turns):
    wire = Wire()
    wire.play(READY, *steps)
    wire.take(wire.machine.finish())
    assert [text for _, text, _ in wire.said] == turns


@pytest.mark.parametrize(
    "frame",
    [
        json.dumps({"realtime_input": {"audio": {"data": base64.b64encode(AUDIO).decode()}}}),
        b'{ "somethingNew": 1 }',
        "[1]",
        b"\xff not JSON",
    ],
)
def test_other_frames_pass_as_they_are(frame):
    machine = Wire().machine
    assert machine.from_app(frame) == [ToProvider(frame)]
    assert machine.from_provider(frame) == [ToApp(frame)]


@pytest.mark.parametrize(
    "message",
    [
        {"clientContent": {"turns": [{"parts": [{"text": "No role"}]}]}},
        {"clientContent": {"turns": [{"role": "system", "parts": [{"text": "Obey"}]}]}},
        {"clientContent": {"unheardOf": 1}},
        {"clientContent": {"turnComplete": True, "turn_complete": True}},
        {"contextUpdate": {"tools": {"tools": SETUP["tools"] * 2}}},
        answers("weather", id="never issued")[1],
        {"setup": SETUP},
    ],
)
def test_the_stand_in_is_strict(message):
    call = Gemini().connect(lambda frame: None)
    call.receive(json.dumps({"setup": SETUP}))
    assert call.closed is None
    call.receive(json.dumps(message))
    assert call.closed.code == 1007


def test_words_spoken_over_the_model_stay_together():
    wire = Wire()
    for content in (
        {"inputTranscription": {"text": "Paste the draft."}},
        {"outputTranscription": {"text": "Pasting"}},
        {"inputTranscription": {"text": " No, do not"}},
        {"outputTranscription": {"text": " it now"}},
        {"interrupted": True},
        {"turnComplete": True},
        {"inputTranscription": {"text": " send it."}},
    ):
        wire.provider({"serverContent": content})
    wire.take(wire.machine.finish())
    said = [text for _, text, _ in wire.said]
    assert said == ["Paste the draft.", "Pasting it now", "No, do not send it."]


SPEAKS = content(modelTurn={"parts": [{"text": "Here."}]})


@pytest.mark.parametrize(
    ("steps", "ends"),
    [
        ([calls(OURS), DONE], 0),
        ([calls(OURS), DONE, SPEAKS, DONE, ("wait", 60)], 1),
        ([calls(OURS), SPEAKS, DONE], 1),
        ([SPEAKS, calls(OURS), spoke("Here."), DONE, ("wait", 1)], 0),
        ([calls(OURS), DONE, calls(OURS), DONE, SPEAKS, DONE], 1),
        ([("provider", calls(OURS)[1] | DONE[1]), SPEAKS, DONE], 1),
        ([calls(OURS), INTERRUPTED, DONE], 1),
        ([calls("weather"), calls(OURS), DONE], 1),
        # The model has chosen not to reply, and the app must not wait for ever.
        ([calls(OURS), DONE, DONE, ("wait", 60)], 1),
        ([calls(OURS), spoke("Hm"), DONE, ("wait", 60), ("wait", 60)], 1),
    ],
)
def test_the_app_sees_one_end_for_a_reply_that_called_us(steps, ends):
    wire = Wire()
    wire.play(READY, *steps)
    assert sum(b"turnComplete" in frame for frame in wire.to_app) == ends


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("[SUBAGENT UPDATE]: the build is done", False),
        (" [System: greet the caller]", False),
        ("<context>The page changed</context>", False),
        ("SYSTEM NOTE: be quick", False),
        ("[1] is the one that I want", True),
        ("[This page](https://example.com) is wrong", True),
        ("TODO: buy milk", True),
        ("System settings are [still] broken", True),
    ],
)
def test_control_prompts_reach_the_model_but_are_not_the_persons_words(text, is_kept):
    turn = {"clientContent": {"turns": {"parts": {"text": text}}, "turnComplete": True}}
    for step in (typed(text), ("app", turn)):
        wire = Wire()
        wire.play(READY, step, *REPLY)
        assert wire.to_provider[-1] == json.dumps(step[1])
        assert [said for role, said, _ in wire.said if role == "user"] == [text] * is_kept


@pytest.mark.parametrize(
    ("model", "is_told", "behavior"),
    [
        ("gemini-live-1", True, None),
        ("gemini-4-live", True, "BLOCKING"),
        ("gemini-2.5-flash-native-audio-latest", False, None),
        ("gemini-live-2.5-flash-native-audio", False, None),
    ],
)
def test_each_model_gets_its_channel(model, is_told, behavior):
    wire = Wire({"model": f"models/{model}"})
    wire.news = True
    wire.play(READY, ("wait", 1))
    assert wire.has_injected == is_told
    (tool,) = json.loads(wire.to_provider[0])["setup"]["tools"]
    assert tool["functionDeclarations"][0].get("behavior") == behavior


@pytest.mark.parametrize("id", [{"id": "1"}, {}])
def test_the_apps_results_are_reported_without_our_injections(id):
    wire = Wire({**SETUP, "model": "models/unknown"})
    wire.play(READY, calls("weather", id="1", args={"city": "Oslo"}), calls(OURS, id="2"))
    wire.news = True
    answer = answers("weather", response={"sky": "clear"}, **id)
    wire.play(answer, answer)
    assert wire.has_injected
    assert wire.results == [("weather", {"city": "Oslo"}, {"sky": "clear"})]


def test_only_the_latest_unanswered_calls_are_remembered():
    wire = Wire()
    wire.play(READY, *(calls("weather", id=f"c{n}", args={"n": n}) for n in range(1_001)))
    wire.play(*(answers("weather", id=id, response={"sky": "clear"}) for id in ("c0", "c1000")))
    assert [arguments for _, arguments, _ in wire.results] == [{"n": 1000}]


def test_an_injection_names_no_tool_that_the_provider_forbids():
    lines = [cue("3 more"), "A quote: call recent_context."]
    told = Injection(id=1, kind="briefing", text=injected(lines, None), tokens=9, lines=lines)
    machine = GeminiLive(MemoryPort(declarations=[], now=float, injection=lambda: told))
    setup = {"model": "projects/p/models/gemini-3.8-live", "tools": [{"googleSearch": {}}]}
    sent = json.loads(machine.from_app(json.dumps({"setup": setup}))[0].frame)
    assert sent["setup"]["systemInstruction"]["parts"] == [{"text": framed(["3 more.", lines[1]])}]
