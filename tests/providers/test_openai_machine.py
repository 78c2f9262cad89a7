"""The OpenAI state machine between a scripted app and the stand-in, in any order of events."""

import itertools
import json
from collections import Counter, deque

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.helpers.standins.openai import BUSY, SERVER_EVENT, TOKENS, Call, Hold, Realtime, script
from voice_context._providers.machine import CallTools, MemoryPort, Said, ToApp, ToProvider
from voice_context._providers.openai import OpenAIRealtime
from voice_context._voice.injector import Injection

OURS, THEIRS = Call("recent_context"), Call("weather")
SECRET = "only for the model"


def tool(name):
    return {"type": "function", "name": name, "parameters": {"type": "object"}}


class Wire:
    """App, machine and provider. Frames wait on each of the four legs until they are moved."""

    def __init__(self, model, *, transcribe=False, eager=False, **options):
        self.now, self.note, self.eager = 0.0, None, eager
        self.provider = Realtime(model, **options)
        self.sent, self.seen, self.said, self.problems = [], [], [], []
        self.results = []
        self.machine = OpenAIRealtime(
            MemoryPort(
                declarations=[tool(OURS.name)],
                now=lambda: self.now,
                injection=lambda: self.note,
                record_tool_result=lambda *result: self.results.append(result),
                report=lambda problem, cause: self.problems.append(problem.because(cause)),
                transcribe=transcribe,
            )
        )
        self.from_app, self.to_provider, self.to_app = deque(), deque(), deque()
        self.ids, self.added = itertools.count(), set()
        self.declare(THEIRS.name)
        self.settle()

    def send(self, type, **fields):
        self.sent.append({"type": type, "event_id": f"app_{next(self.ids)}", **fields})
        self.from_app.append(json.dumps(self.sent[-1]))

    def declare(self, *names):
        self.send("session.update", session={"type": "realtime", "tools": list(map(tool, names))})

    def apply(self, effects):
        for effect in effects:
            match effect:
                case ToApp():
                    self.to_app.append(effect.frame)
                case ToProvider():
                    self.to_provider.append(effect.frame)
                    self.note = None if effect.carries else self.note
                case CallTools():
                    self.apply(self.machine.answered([{"note": SECRET} for _ in effect.calls]))
                case Said():
                    self.said.append(effect)

    def app_hears(self, event):
        """It answers its calls at the end of the response or, if eager, as each one is made."""
        self.seen.append(event)
        if event["type"] == "conversation.item.added":
            self.added.add(event["item"]["id"])
        items = []
        if self.eager and event["type"] == "response.output_item.done":
            items = [event["item"]]
        elif not self.eager and event["type"] == "response.done":
            items = event["response"]["output"]
        items = [item for item in items if item["id"] in self.added]  # Not those out of band.
        calls = [i for i in items if i["type"] == "function_call" and i["status"] == "completed"]
        for call in calls:
            item = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny"}
            self.send("conversation.item.create", item=item)
        if calls:
            self.send("response.create")

    def do(self, action, times=1):
        for _ in range(times):
            self._do(action)

    def _do(self, action):
        provider, machine = self.provider, self.machine
        match action:
            case "app to relay" if self.from_app:
                self.apply(machine.from_app(self.from_app.popleft()))
            case "relay to provider" if self.to_provider:
                provider.receive(self.to_provider.popleft())
            case "provider to relay" if provider.outbox:
                self.apply(machine.from_provider(provider.outbox.popleft()))
            case "relay to app" if self.to_app:
                self.app_hears(json.loads(self.to_app.popleft()))
            case "generate":
                provider.step()
            case "speak" if provider.speaking:
                provider.stop_speaking(f"Words {next(self.ids)}")
            case "speak":
                provider.start_speaking()
            case "transcripts":
                provider.send_transcripts()
            case "ask":
                self.send("response.create")
            case "ask aside":
                self.send("response.create", response={"conversation": "none"})
            case "cancel":
                self.send("response.cancel")
            case "cancel by id" if started := self.events("response.created"):
                self.send("response.cancel", response_id=started[-1]["response"]["id"])
            case "update":
                self.declare(THEIRS.name, f"extra_{next(self.ids)}")
            case "news":
                self.note = Injection(id=1, kind="update", text=SECRET, tokens=5)
                self.apply(machine.tick())

    def flow(self, *legs):
        queues = {
            "app to relay": self.from_app,
            "relay to provider": self.to_provider,
            "provider to relay": self.provider.outbox,
            "relay to app": self.to_app,
        }
        while waiting := [leg for leg in legs or queues if queues[leg]]:
            for leg in waiting:
                self.do(leg)

    def settle(self):
        self.flow()
        while self.provider.step():
            self.flow()

    def finish_response(self):
        """The provider ends its response before anything else moves."""
        while self.provider.step():
            pass

    def events(self, type):
        return [event for event in self.seen if event["type"] == type]

    def replies(self):
        return [event["response"] for event in self.events("response.done")]


def choosing(replies):
    """Gives these replies in turn, less the calls that it is not offered."""
    remaining = script(*replies)

    def model(window):
        parts = remaining(window)
        parts = parts if isinstance(parts, list) else [parts]
        return [p for p in parts if not isinstance(p, Call) or p.name in window.tools] or "Okay."

    return model


LEGS = ["app to relay", "relay to provider", "provider to relay", "relay to app"]
MOVES = st.tuples(st.sampled_from([*LEGS, "generate"]), st.sampled_from([1, 3, 30]))
HAPPENINGS = ["speak", "speak", "transcripts", "ask", "ask aside", "cancel", "cancel by id"]
ROUNDS = st.tuples(
    st.sampled_from([*HAPPENINGS, "update", "news", "nothing"]), st.lists(MOVES, max_size=5)
)
PARTS = st.lists(st.sampled_from([OURS, OURS, THEIRS, "Two words"]), min_size=1, max_size=3)
FLAGS = ("transcribe", "eager", "late_transcripts", "busy_has_event_id")


@st.composite
def calls(draw):
    """A whole call, played to its end."""
    options = {flag: draw(st.booleans()) for flag in FLAGS}
    wire = Wire(choosing(draw(st.lists(PARTS, min_size=2, max_size=6))), **options)
    # Start where the races are: the provider has answered, and the relay has yet to hear it.
    wire.provider.say("Hello")
    wire.do("generate", draw(st.sampled_from([0, 2, 30])))
    for happening, moves in draw(st.lists(ROUNDS, max_size=10)):
        wire.do(happening)
        for move, times in moves:
            wire.do(move, times)
    if wire.provider.speaking:
        wire.do("speak")
    wire.do("transcripts")
    wire.settle()
    return wire


def check_answers(wire):
    items = wire.provider.items
    answers = Counter(i["call_id"] for i in items if i["type"] == "function_call_output")
    for response in wire.provider.responses:
        for item in response["output"]:
            if item["type"] != "function_call":
                continue
            is_whole = item["name"] == OURS.name and item["status"] == "completed"
            if (response["status"] == "completed" or is_whole) and response["conversation_id"]:
                assert answers[item["call_id"]] == 1
            elif item["name"] == OURS.name:
                assert response["conversation_id"] and answers[item["call_id"]] == 0


def check_nothing_is_held(wire):
    assert wire.machine.release() == []
    arrived = {event.get("event_id") for event in wire.provider.received}
    assert {e["event_id"] for e in wire.sent if e["type"] != "response.cancel"} <= arrived
    billed = sum(reply["usage"]["total_tokens"] for reply in wire.replies())
    assert billed == len(wire.provider.responses) * TOKENS["total_tokens"]
    wire.now += 60
    wire.do("news")
    assert wire.note is None


def check_no_trace(wire):
    text = json.dumps(wire.seen)
    assert [word for word in (OURS.name, SECRET, "vc_", "transcription.") if word in text] == []
    updates = [event["session"]["tools"] for event in wire.sent if "session" in event]
    assert [event["session"]["tools"] for event in wire.events("session.updated")] == updates
    asked = sum(event["type"] in ("response.create", "response.cancel") for event in wire.sent)
    assert len(wire.events("error")) <= asked
    assert wire.problems == []


def check_valid_view(wire):
    known, running = {None}, {}
    for event in wire.seen:
        SERVER_EVENT.validate_python(event)
        assert event.get("previous_item_id") in known
        response = event.get("response")
        match event["type"]:
            case "conversation.item.added":
                known.add(event["item"]["id"])
            case "response.created":
                assert not (response["conversation_id"] and any(c for c, _ in running.values()))
                running[response["id"]] = (response["conversation_id"], [])
            case "response.output_item.added":
                running[event["response_id"]][1].append(event["item"]["id"])
            case "response.done":
                assert [i["id"] for i in response["output"]] == running.pop(response["id"])[1]
        if "output_index" in event:
            id = event.get("item_id") or event["item"]["id"]
            assert running[event["response_id"]][1].index(id) == event["output_index"]
    assert running == {}


def check_turns(wire):
    spoken = [
        (item["role"], item["content"][0]["transcript"])
        for item in wire.provider.items
        if item.get("role") == "assistant"
        or (item.get("role") == "user" and wire.machine.memory.transcribe)
    ]
    recorded = [(turn.role, turn.text) for turn in wire.said]
    for role in ("user", "assistant"):
        assert [t for r, t in recorded if r == role and t] == [
            t for r, t in spoken if r == role and t
        ]


@settings(max_examples=150)
@given(calls())
def test_any_order_of_events(wire):
    check_answers(wire)
    check_no_trace(wire)
    check_valid_view(wire)
    check_turns(wire)
    check_nothing_is_held(wire)


@given(st.lists(ROUNDS, max_size=10))
def test_frames_are_untouched_while_the_model_leaves_our_tools_alone(rounds):
    wire = Wire(choosing([[THEIRS], ["Two words", THEIRS]]))
    forward, frames = wire.machine.from_provider, []

    def from_provider(frame):
        frames.append(([ToApp(frame)], forward(frame)))
        return frames[-1][1]

    wire.machine.from_provider = from_provider
    wire.provider.say("Hello")
    for happening, moves in rounds:
        wire.do("nothing" if happening in ("update", "news") else happening)
        for move, times in moves:
            wire.do(move, times)
    wire.settle()
    assert frames
    for expected, effects in frames:
        assert [effect for effect in effects if isinstance(effect, ToApp)] == expected


def about_to_go_on(*replies, **options):
    """Our answer and our `response.create` are on their way to the provider."""
    wire = Wire(script(OURS, *replies), **options)
    wire.provider.say("What is pending?")
    wire.finish_response()
    wire.flow("provider to relay", "relay to app")
    return wire


@pytest.mark.parametrize("busy_has_event_id", [True, False])
def test_newer_speech_overtakes_our_follow_up(busy_has_event_id):
    wire = about_to_go_on("Sure.", busy_has_event_id=busy_has_event_id)
    wire.provider.say("Never mind.")
    wire.settle()
    assert [error["code"] for error in wire.provider.errors] == [BUSY]
    assert wire.events("error") == []
    assert [len(reply["output"]) for reply in wire.replies()] == [0, 1]


def test_a_follow_up_that_arrives_after_a_whole_other_reply_bears_no_mark_of_ours():
    wire = about_to_go_on("Sure.", "As I was saying.")
    wire.provider.say("Never mind.")
    wire.finish_response()
    wire.settle()
    assert len(wire.replies()) == 3
    check_no_trace(wire)
    check_valid_view(wire)


def test_a_request_of_the_apps_that_crosses_our_follow_up_gets_its_own_response():
    wire = Wire(script(OURS, "Sure."))
    wire.send("response.create", response={"metadata": {"asked": "by the app"}})
    wire.flow("app to relay")
    wire.provider.say("What is pending?")
    wire.finish_response()
    wire.flow("provider to relay")
    wire.settle()
    assert [reply["metadata"] for reply in wire.replies()] == [None, {"asked": "by the app"}]
    assert wire.events("error") == wire.problems == []


def test_a_refused_follow_up_ends_the_reply_and_is_reported():
    wire = about_to_go_on()
    wire.to_provider[-1] = json.dumps(json.loads(wire.to_provider[-1]) | {"colour": "red"})
    wire.settle()
    assert [reply["output"] for reply in wire.replies()] == [[]]
    assert wire.events("error") == [] and len(wire.problems) == 1


def test_our_follow_up_does_not_talk_over_the_user():
    wire = about_to_go_on(Hold("A long answer"))
    wire.provider.start_speaking()
    wire.settle()
    assert [reply["status"] for reply in wire.replies()] == ["cancelled"]


def test_the_app_cancels_our_follow_up_by_the_id_that_it_knows():
    wire = about_to_go_on(Hold("A long answer"))
    wire.do("cancel by id")
    wire.settle()
    assert [reply["status"] for reply in wire.replies()] == ["cancelled"]
    assert wire.provider.errors == []


def test_a_slow_follow_up_is_still_one_reply():
    wire = about_to_go_on()
    wire.now += 12
    wire.apply(wire.machine.tick())
    wire.settle()
    assert [len(reply["output"]) for reply in wire.replies()] == [1]


def test_a_follow_up_that_never_starts_is_given_up():
    wire = about_to_go_on()
    wire.to_provider.clear()
    wire.now += 60
    wire.apply(wire.machine.tick())
    wire.settle()
    assert [reply["output"] for reply in wire.replies()] == [[]]


def test_a_model_that_keeps_calling_us_is_made_to_speak():
    wire = Wire(lambda window: OURS if OURS.name in window.tools else "Here it is.")
    wire.provider.say("What is pending?")
    wire.settle()
    assert [len(reply["output"]) for reply in wire.replies()] == [1]
    assert wire.provider.windows[-1].tools == [THEIRS.name]


def test_a_transcript_that_never_comes_does_not_hold_up_later_turns():
    wire = Wire(script("Hello."), transcribe=True, late_transcripts=True)
    wire.provider.say("Hi")
    wire.settle()
    assert wire.said == []
    wire.now += 60
    wire.apply(wire.machine.tick())
    assert [turn.text for turn in wire.said] == ["Hello."]


@pytest.mark.parametrize(
    "frame",
    [
        "not json",
        "[]",
        b"\xff",
        '{"type": "response.create", "response": 3}',
        '{"type": "session.update", "session": {"tools": 3}}',
        '{"type": "conversation.item.added", "item": null, "previous_item_id": []}',
        '{"type": "response.done"}',
        '{"type": "something.new"}',
    ],
)
def test_a_frame_that_we_cannot_read_passes_through(frame):
    machine = Wire(script()).machine
    assert machine.from_app(frame) == [ToProvider(frame)]
    assert machine.from_provider(frame) == [ToApp(frame)]


def item(**fields):
    return {"type": "message", "role": "user", "content": [], **fields}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"item": item(id="x" * 33)}, "string_above_max_length"),
        ({"item": item(), "previous_item_id": "gone"}, "item_not_found"),
        ({"item": item(role="narrator")}, "invalid_value"),
        ({"item": item(colour="red")}, "unknown_parameter"),
        (
            {"item": {"type": "function_call_output", "call_id": "gone", "output": ""}},
            "invalid_tool_call_id",
        ),
    ],
)
def test_the_apps_own_errors_reach_it(fields, code):
    wire = Wire(script())
    wire.send("conversation.item.create", **fields)
    wire.settle()
    [error] = [event["error"] for event in wire.events("error")]
    assert (error["code"], error["event_id"]) == (code, wire.sent[-1]["event_id"])


@pytest.mark.parametrize(
    "simplify",
    [
        lambda event: event.get("response", {}).pop("metadata", None),
        lambda event: event.get("response", {}).pop("status", None),
        lambda event: event.get("response", {}).pop("output", None),
        lambda event: event.get("response", {}).update(conversation_id=None),
        lambda event: event["type"] == "response.created" and event.update(type="other"),
        lambda event: event["type"].endswith("speech_stopped") and event.update(type="other"),
    ],
)
def test_a_provider_that_leaves_out_what_is_optional(simplify):
    wire = Wire(script(OURS, "The paste."))
    from_provider = wire.machine.from_provider

    def plainer(frame):
        simplify(event := json.loads(frame))
        return from_provider(json.dumps(event))

    wire.machine.from_provider = plainer
    wire.app_hears = wire.seen.append
    wire.provider.say("What is pending?")
    wire.settle()
    assert len(wire.replies()) == 1
    assert OURS.name not in json.dumps(wire.seen)
    assert wire.said[-1].text == "The paste."


def test_our_update_is_refused_without_its_event_id():
    problems = []
    memory = MemoryPort(
        declarations=[tool(OURS.name)],
        now=lambda: 0,
        report=lambda problem, cause: problems.append(problem.because(cause)),
    )
    machine = OpenAIRealtime(memory)
    machine.from_provider('{"type": "session.created", "session": {}}')
    machine.from_app('{"type": "session.update", "session": {}}')
    assert not machine.from_provider('{"type": "error", "error": {"param": "session.tools"}}')
    assert len(problems) == 1
    updated = '{"type": "session.updated", "session": {}}'
    assert machine.from_provider(updated) == [ToApp(updated)]


def message(role, text):
    return item(role=role, content=[{"type": "input_text", "text": text}])


def notify(wire, kind, text, tokens=5):
    wire.note = Injection(id=1, kind=kind, text=text, tokens=tokens)
    wire.apply(wire.machine.tick())
    wire.settle()


def test_a_server_that_keeps_one_system_item_loses_nothing():
    wire = Wire(script(), one_system_item=True)
    wire.send("conversation.item.create", item=message("system", "The app's item"))
    notify(wire, "briefing", "The briefing")
    wire.send("session.update", session={"type": "realtime", "instructions": "Be brief"})
    wire.settle()
    notify(wire, "update", "The update")
    wire.send("response.create")
    wire.settle()
    wire.send("response.create", response={"instructions": "Greet them"})
    wire.settle()
    assert [window.text for window in wire.provider.windows] == [
        "Be brief\n\nThe briefing\n\nThe update\nThe app's item",
        "Greet them\n\nThe briefing\n\nThe update\nThe app's item\nOkay.",
    ]
    assert wire.events("session.updated")[-1]["session"]["instructions"] == "Be brief"
    assert "The briefing" not in json.dumps(wire.seen)
    notify(wire, "briefing", "A new start")
    assert wire.provider.session["instructions"] == "Be brief\n\nA new start"


@pytest.mark.parametrize("in_session", [True, False])
def test_an_app_that_requires_a_call_gets_one_of_its_own(in_session):
    def model(window):
        return OURS if OURS.name in window.tools else THEIRS

    required = {"tool_choice": "required"}
    wire = Wire(model, session=required if in_session else None)
    wire.app_hears = wire.seen.append
    wire.send("response.create", response={} if in_session else required)
    wire.settle()
    assert [[call["name"] for call in r["output"]] for r in wire.replies()] == [[THEIRS.name]]
    assert [window.must_call for window in wire.provider.windows] == [True, True]


def test_a_whole_call_is_answered_after_a_barge_in():
    wire = Wire(script([OURS, Hold()], "Sure."))
    wire.provider.say("What is pending?")
    wire.settle()
    wire.provider.start_speaking()
    wire.settle()
    wire.provider.stop_speaking("And quickly.")
    wire.settle()
    assert SECRET in wire.provider.windows[-1].text
    assert [reply["status"] for reply in wire.replies()] == ["cancelled", "completed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"transcribe": True, "transcription": "failing"}, "failed (rate_limit_exceeded)"),
        ({}, "no input transcription"),
        ({"transcribe": True, "session": {"tool_choice": "none"}}, "tool_choice"),
    ],
)
def test_less_than_full_memory_is_reported_once(options, cause):
    wire = Wire(script(), **options)
    for words in ("Hello", "Again"):
        wire.provider.say(words)
        wire.settle()
    wire.apply(wire.machine.finish())
    assert [cause in problem for problem in wire.problems] == [True]


def test_a_refusal_of_our_transcription_costs_the_app_nothing():
    wire = Wire(script(), transcribe=True, transcription="refused")
    session = {
        "type": "realtime",
        "instructions": "Hi",
        "audio": {"input": {"transcription": None}},
    }
    wire.send("session.update", session=session)
    wire.settle()
    assert wire.provider.session["instructions"] == "Hi" and wire.events("error") == []
    assert ["transcription model" in problem for problem in wire.problems] == [True]


@pytest.mark.parametrize(
    "session",
    [{"prompt": {"id": "pmpt_1"}}, {"tools": [{"type": "mcp", "server_label": "a"}]}, {"tools": 3}],
)
def test_tools_that_we_cannot_send_back_are_left_alone(session):
    problems = []
    memory = MemoryPort(
        declarations=[tool(OURS.name)],
        now=lambda: 0,
        report=lambda problem, cause: problems.append(problem.because(cause)),
    )
    frame = json.dumps({"type": "session.created", "session": session})
    assert OpenAIRealtime(memory).from_provider(frame) == [ToApp(frame)]
    (problem,) = problems
    assert "cannot call our tools" in problem


@pytest.mark.parametrize(
    ("text", "is_said"),
    [
        ("[SUBAGENT UPDATE]: The build passed", False),
        ("[System: greet the user]", False),
        ("<context>The user is driving</context>", False),
        ("[laughs] The second one", True),
        ("System design is next", True),
    ],
)
def test_an_apps_control_prompt_is_not_the_persons_words(text, is_said):
    wire = Wire(script())
    wire.send("conversation.item.create", item=message("user", text))
    wire.send("response.create")
    wire.settle()
    assert [turn.text for turn in wire.said] == [text] * is_said + ["Okay."]


@pytest.mark.parametrize("eager", [True, False])
def test_only_the_apps_results_are_reported_and_each_once(eager):
    wire = Wire(script([OURS, Call("weather", {"city": "Oslo"})]), eager=eager)
    wire.provider.say("Is it warm?")
    wire.settle()
    assert wire.results == [("weather", '{"city": "Oslo"}', "Sunny")]


ANY = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
TOOL = st.sampled_from([tool(OURS.name), tool(THEIRS.name), {"type": "mcp", "server_label": "a"}])
HEARING = st.none() | st.just({"model": "their-model"})
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["realtime", "transcription", "new"]),
        "tools": st.lists(TOOL | ANY, max_size=3) | TOOL | st.none(),
        "tool_choice": st.sampled_from(["auto", "none", "required", tool(THEIRS.name)]),
        "instructions": st.text(max_size=5) | ANY,
        "audio": st.none() | HEARING.map(lambda each: {"input": {"transcription": each}}),
        "input_audio_transcription": HEARING,
        "conversation": st.sampled_from(["auto", "none"]),
        "input": st.none() | st.just([]),
        "unknown": ANY,
    },
)
APP_EVENTS = st.one_of(
    st.fixed_dictionaries({"type": st.just(type)}, optional={key: SETTINGS, "event_id": st.text()})
    for type, key in [
        ("session.update", "session"),
        ("response.create", "response"),
        ("conversation.item.create", "item"),
        ("something.new", "session"),
    ]
)


def holds(arrived, sent, key=None):
    """We only ever add: to the end of the tools or instructions, or tools where none were given."""
    if isinstance(sent, dict):
        return all(k in arrived and holds(arrived[k], v, k) for k, v in sent.items())
    if key in ("tools", "instructions") and isinstance(sent, list | str):
        return arrived[: len(sent)] == sent
    return arrived == sent or (key == "tools" and sent is None)


@seed(16)
@settings(max_examples=150)
@given(st.lists(APP_EVENTS, min_size=1, max_size=4), st.booleans(), st.booleans(), st.booleans())
def test_all_that_the_app_sent_arrives(events, transcribe, one_system_item, is_binary):
    wire = Wire(script(), transcribe=transcribe, one_system_item=one_system_item)
    notify(wire, "briefing", SECRET)
    for event in events:
        frame = json.dumps(event).encode() if is_binary else json.dumps(event)
        theirs, *ours = wire.machine.from_app(frame)
        assert type(theirs.frame) is type(frame) and holds(json.loads(theirs.frame), event)
        assert all(json.loads(each.frame)["event_id"].startswith("vc_") for each in ours)
