"""A simulation of what a model is given in a long call, not of how a model behaves.

python -m benchmarks.long_call FILE... [--arm NAME] [--calls N]

Each scenario, of references or of a working day, becomes a 60-minute call on an injected clock,
from the `openai` SDK to a local stand-in whose window rolls off after 10 minutes. There is an
exchange every 30 seconds, mostly filler. The scenario's items are written in order over minutes 1
to 35, and the assistant mentions each, except from minute 12 to 24, when the person is silent. A
day's own talk comes straight after the item that it followed, so the silence gets the longest run
of items that nobody remarks on. The queries come in minutes 36 to 60, and the connection is
replaced at minute 45. Queries about time are left out. Those with no right item are said, but not
scored.

Our three arms go through the real relay, whose tool replies are compact; the two baselines have no
relay. A model that calls does so once at every reference, with the user's words and the query's
keywords if it has any, and at no other time.

An item is within reach if, as the stand-in starts its answer, its window holds its whole title.
An ambiguous query needs all its targets.
The user's own words do not count. Being within reach does not mean that a model would pick it.

Tokens are o200k (see benchmarks/tokens.py), counted on what the stand-in received. Each counts
once, declarations once for each connection, although a provider bills its whole window for every
response. The relay's background work runs in real time, so the injected tokens vary from run to
run. Use a quiet machine: under load the relay falls behind the sped-up clock.
"""

import asyncio
import json
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from openai import AsyncOpenAI

from benchmarks.common import parser_for
from benchmarks.days import as_sent, strings_in, within_reach
from benchmarks.long_call_script import MINUTES, RECONNECT, SILENCE, moments
from benchmarks.references import NOW, read_scenarios, record
from benchmarks.tokens import o200k
from tests.helpers.relay import relay
from tests.helpers.standins.openai import KEY, Call, serve_openai, text_of
from voice_context import VoiceContext

WINDOW_SECONDS = 600
BREATH_SECONDS = 0.04  # Stands for the time between exchanges, in which the relay composes.
TICK_SECONDS = 0.01  # The relay looks for news in real time, so that is sped up too.
IDLE_MINUTES = 5  # Of silence, before the person counts as idle.
TARGET_TOKENS = 200
FORMS = ("said", "heard")
PLAIN_TOOL = {
    "type": "function",
    "name": "recent_context",
    "description": "Get the current drafts, the pending action and the latest results. Call it "
    "when the user mentions something that you cannot place.",
    "parameters": {"type": "object", "properties": {}},
}


@dataclass(frozen=True)
class Arm:
    name: str
    relayed: bool = False
    injects: bool = False
    calls: bool = False
    target: float | None = None


ARMS = (
    Arm("No memory"),
    Arm("Plain file and tool", calls=True),
    Arm("Injection alone", relayed=True, injects=True, target=0.9),
    Arm("Tool alone", relayed=True, calls=True),
    Arm("Both", relayed=True, injects=True, calls=True, target=0.95),
)


@dataclass
class Tally:
    """Of one call."""

    there: list[bool] = field(default_factory=list)
    there_afresh: list[bool] = field(default_factory=list)  # Without earlier tool replies.
    declared: int = 0
    tool_use: int = 0
    injected: int = 0
    before_idle: int = 0
    while_idle: int = 0


class PlainFile:
    """The baseline: the last three drafts and results, and the pending action."""

    def __init__(self, path):
        self.path = path
        path.write_text('{"active_drafts": [], "pending_action": null, "last_results": []}')

    def write(self, event):
        state = json.loads(self.path.read_text("utf-8"))
        labels = ("id", "type", "status", "minutes_ago")
        entry = {key: value for key, value in event.items() if key not in labels}
        if event["type"] == "pending":
            state["pending_action"] = None if event.get("status") else entry
        elif event["type"] == "result":
            state["last_results"] = [*state["last_results"], entry][-3:]
        else:
            others = [each for each in state["active_drafts"] if each["name"] != entry["name"]]
            state["active_drafts"] = others if event.get("status") else [*others, entry][-3:]
        self.path.write_text(as_sent(state), "utf-8")


class App:
    """One connection of an app on the SDK, and `call`, the stand-in's end of it."""

    def __init__(self, connection, call, plain):
        self.connection, self.call, self.plain = connection, call, plain

    async def until(self, type):
        async with asyncio.timeout(30):
            while (event := json.loads(await self.connection.recv_bytes()))["type"] != type:
                pass
        return event

    async def round_trip(self):
        """After this, whatever the relay had sent has reached the stand-in."""
        await self.connection.send({"type": "input_audio_buffer.clear"})
        await self.until("input_audio_buffer.cleared")

    async def say(self, words):
        self.call.start_speaking()
        await self.until("input_audio_buffer.speech_started")
        await self.round_trip()  # Speech takes time.
        self.call.stop_speaking(words)
        for item in (await self.until("response.done"))["response"]["output"]:
            if item["type"] == "function_call":  # The relay hides calls to its own tools.
                answer = {"type": "function_call_output", "call_id": item["call_id"]}
                answer["output"] = self.plain.path.read_text("utf-8")
                await self.connection.conversation.item.create(item=answer)
                await self.connection.response.create()
                await self.until("response.done")


class Replay:
    """One call, in one arm."""

    def __init__(self, arm, script):
        self.arm, self.script, self.moment, self.tally = arm, script, script[0], Tally()

    def clock(self):
        return NOW - timedelta(minutes=MINUTES - self.moment.minute)

    def model(self, window):
        if self.arm.calls and self.moment.wanted and not window.answers:
            arguments = {"about": window.heard}
            if self.moment.keywords:
                arguments["keywords"] = self.moment.keywords
            return Call("recent_context", arguments if self.arm.relayed else {})
        return self.moment.assistant

    async def run(self, client):
        async with AsyncExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.plain = PlainFile(directory / "plain.json")
            serving = serve_openai(self.model, clock=self.clock, window_seconds=WINDOW_SECONDS)
            provider = await stack.enter_async_context(serving)
            url, self.write = f"{provider.url}/v1", self.plain.write
            if self.arm.relayed:
                ctx = stack.enter_context(
                    VoiceContext(directory / "state", clock=self.clock, solo=True)
                )
                relaying = relay(ctx, openai=provider.url, inject=self.arm.injects, transcribe=True)
                url = (await stack.enter_async_context(relaying)).openai_url
                self.write = lambda event: record(ctx, event)
            client = client.with_options(websocket_base_url=url)
            cut = next(n for n, moment in enumerate(self.script) if moment.minute >= RECONNECT)
            for part in (self.script[:cut], self.script[cut:]):
                self.moment = part[0]
                async with self.connected(client, provider) as app:
                    for self.moment in part:
                        await self.play(app)
                        await asyncio.sleep(BREATH_SECONDS * self.arm.injects)
                self.count(app.call)
        return self.tally

    @asynccontextmanager
    async def connected(self, client, provider):
        async with client.realtime.connect(model="gpt-realtime-2.1") as connection:
            tools = [PLAIN_TOOL] if self.arm.calls and not self.arm.relayed else []
            session = {"type": "realtime", "output_modalities": ["text"], "tools": tools}
            await connection.send({"type": "session.update", "session": session})
            app = App(connection, provider.calls[-1], self.plain)
            await app.until("session.updated")
            yield app

    async def play(self, app):
        moment, injections = self.moment, len(app.call.injections)
        if moment.event:
            self.write(moment.event)
        if moment.user:
            await app.say(moment.user)
        else:
            await asyncio.sleep(TICK_SECONDS * (3 if moment.event else 1))
            await app.round_trip()
            tokens = sum(map(o200k, app.call.injections[injections:]))
            if moment.minute - SILENCE[0] >= IDLE_MINUTES:
                self.tally.while_idle += tokens
            else:
                self.tally.before_idle += tokens
        if moment.wanted:
            window = app.call.windows[-1]
            messages = [
                text_of(i) for i in window.items if i.get("role") in ("assistant", "system")
            ]
            replies = [i["output"] for i in window.items if i["type"] == "function_call_output"]
            self.tally.there.append(is_there(moment.wanted, messages, replies))
            self.tally.there_afresh.append(is_there(moment.wanted, messages, window.answers))

    def count(self, call):
        if call.errors:
            raise RuntimeError(f"The stand-in refused an event: {call.errors[0]}")
        for tool in call.session["tools"]:
            self.tally.declared += o200k(as_sent(tool))
        self.tally.injected += sum(map(o200k, call.injections))
        used = [item for item in call.items if item["type"].startswith("function_call")]
        self.tally.tool_use += sum(o200k(text_of(item)) for item in used)


def is_there(wanted, messages, replies):
    return within_reach(wanted, strings_in([*messages, *map(json.loads, replies)]))


def share(tallies, measure="there"):
    return mean(hit for tally in tallies for hit in getattr(tally, measure))


def shares(forms, measure):
    return "".join(f"{share(forms[f], measure):7.1%}" if f in forms else "      -" for f in FORMS)


def row(arm, forms):
    calls = [tally for tallies in forms.values() for tally in tallies]
    rates = [tally.injected / MINUTES for tally in calls]
    parts = [mean(getattr(t, name) for t in calls) for name in ("declared", "tool_use", "injected")]
    return (
        f"{arm.name:20}{shares(forms, 'there')}  {shares(forms, 'there_afresh')}"
        f"{parts[0]:10.0f}{parts[1]:10.0f}{parts[2]:10.0f}{sum(parts):7.0f}"
        f"{mean(rates):8.1f}{max(rates):7.1f}"
        f"{max(t.before_idle for t in calls):10}{max(t.while_idle for t in calls):6}"
    )


def verdicts(results):
    for arm, forms in results.items():
        for form, tallies in forms.items():
            if arm.target:
                met = share(tallies) >= arm.target
                yield f"{arm.name}, at least {arm.target:.0%} as {form}", met
    calls = [tally for forms in results.values() for form in forms.values() for tally in form]
    worst = max(tally.injected for tally in calls) / MINUTES
    yield f"At most {TARGET_TOKENS} injected tokens a minute in every call", worst <= TARGET_TOKENS
    yield "None while idle", not any(tally.while_idle for tally in calls)


async def report(name, scenarios, arms, client):
    queries = [query for scenario in scenarios for query in scenario["queries"]]
    forms = [form for form in FORMS if all(query.get(form) is not None for query in queries)]
    scripts = {form: [list(moments(scenario, form)) for scenario in scenarios] for form in forms}
    references = sum(bool(moment.wanted) for script in scripts["said"] for moment in script)
    print(f"\n{name}: {len(scenarios)} calls, {references} references")
    print(f"{'':20}{'Within reach':>14}{'Afresh':>16}{'Tokens added to a call':>37}", end="")
    print(f"{'Injected/min':>15}{'In silence':>16}")
    print(f"{'':20}   said  heard     said  heard  declared  tool use  injected  total", end="")
    print("    mean  worst  not idle  idle")
    results = {}
    for arm in arms:
        results[arm] = {f: [await Replay(arm, s).run(client) for s in scripts[f]] for f in forms}
        print(row(arm, results[arm]), flush=True)
    for target, met in verdicts(results):
        print(f"{target}: {'met' if met else 'MISSED'}")


async def main():
    parser = parser_for(__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    names = [arm.name for arm in ARMS]
    parser.add_argument("--arm", action="append", choices=names, help="only this; may be repeated")
    parser.add_argument("--calls", type=int, help="only the first so many scenarios of each file")
    arguments = parser.parse_args()
    arms = [arm for arm in ARMS if arm.name in (arguments.arm or names)]
    print(__doc__.splitlines()[0])
    print("Within reach: the whole title of every target is in the window or the tool's reply.")
    print("Afresh: the same, without the replies to earlier references that the window holds.")
    print(f"In silence: tokens injected in the worst call; idle is from {IDLE_MINUTES} minutes on.")
    print("Tokens are o200k.")
    with (
        patch("voice_context._sidecar.relay.bridge._TICK_SECONDS", TICK_SECONDS),
        patch("voice_context._live.call._BETWEEN_UPDATES_SECONDS", TICK_SECONDS),
        patch("voice_context._live.call._LONGEST_PAUSE_SECONDS", 0),
    ):
        async with AsyncOpenAI(api_key=KEY) as client:
            for path in arguments.files:
                await report(path.name, read_scenarios(path)[: arguments.calls], arms, client)


if __name__ == "__main__":
    asyncio.run(main())
