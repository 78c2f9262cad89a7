"""A simulation of what a model is given in a long call, not of how a model behaves.

python -m benchmarks.long_call FILE...

Each spoken-reference scenario becomes a 60-minute call on an injected clock, from the `openai`
SDK to a local stand-in whose window rolls off after 10 minutes. There is an exchange every 30
seconds, mostly filler. The scenario's items are written in order, evenly spaced over minutes 1 to
35, and the assistant mentions each, except from minute 12 to 24, when the person is silent. The
references come in minutes 36 to 60, and the connection is replaced at minute 45. Queries about
time are left out, as are those that have no right item.

Our three arms go through the real relay; the two baselines have no relay. A model that calls does
so once at every reference, with the user's words, and at no other time.

The right item is there if, as the stand-in starts its answer, one line of its window or one record
of a tool reply holds the start of each identifying field: a draft's name and summary, a result's
task and subject, an action's what and where. An ambiguous query needs all its targets. The user's
own words do not count. Being there does not mean that a model would pick it.

Tokens are counted on what the stand-in received, with voice-context's own estimate, which errs
high. Each counts once, declarations once for each connection, although a provider bills its whole
window for every response. The relay's background work runs in real time, so the injected tokens
vary from run to run.
"""

import argparse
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

from benchmarks.long_call_script import MINUTES, RECONNECT, SILENCE, is_there, moments
from benchmarks.references import NOW, record
from tests.relay import relay
from tests.standins.openai import KEY, Call, serve_openai, text_of
from voice_context import VoiceContext
from voice_context._tokens import count_tokens

WINDOW_SECONDS = 600
TICK_SECONDS = 0.01  # The relay looks for news in real time, so that is sped up too.
IDLE_MINUTES = 5  # Of silence, before the person counts as idle.
TARGET_SHARE, TARGET_TOKENS = 0.95, 75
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


ARMS = (
    Arm("No memory"),
    Arm("Plain file and tool", calls=True),
    Arm("Injection alone", relayed=True, injects=True),
    Arm("Tool alone", relayed=True, calls=True),
    BOTH := Arm("Both", relayed=True, injects=True, calls=True),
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
        state = json.loads(self.path.read_text())
        labels = ("id", "type", "status", "minutes_ago")
        entry = {key: value for key, value in event.items() if key not in labels}
        if event["type"] == "pending":
            state["pending_action"] = None if event.get("status") else entry
        elif event["type"] == "result":
            state["last_results"] = [*state["last_results"], entry][-3:]
        else:
            others = [each for each in state["active_drafts"] if each["name"] != entry["name"]]
            state["active_drafts"] = others if event.get("status") else [*others, entry][-3:]
        self.path.write_text(json.dumps(state, separators=(",", ":")))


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
                answer["output"] = self.plain.path.read_text()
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
            return Call("recent_context", {"about": window.heard} if self.arm.relayed else {})
        return self.moment.assistant

    async def run(self, client):
        async with AsyncExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.plain = PlainFile(directory / "plain.json")
            serving = serve_openai(self.model, clock=self.clock, window_seconds=WINDOW_SECONDS)
            provider = await stack.enter_async_context(serving)
            url, self.write = f"{provider.url}/v1", self.plain.write
            if self.arm.relayed:
                ctx = stack.enter_context(VoiceContext(directory / "state", clock=self.clock))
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
                self.count(app.call)
        return self.tally

    @asynccontextmanager
    async def connected(self, client, provider):
        async with client.realtime.connect(model="gpt-realtime") as connection:
            tools = [PLAIN_TOOL] if self.arm.calls and not self.arm.relayed else []
            session = {"type": "realtime", "output_modalities": ["text"], "tools": tools}
            await connection.send({"type": "session.update", "session": session})
            app = App(connection, provider.calls[-1], self.plain)
            await app.until("session.updated")
            yield app

    async def play(self, app):
        moment, notes = self.moment, len(app.call.notes)
        if moment.event:
            self.write(moment.event)
        if moment.user:
            await app.say(moment.user)
        else:
            await asyncio.sleep(TICK_SECONDS * (3 if moment.event else 1))
            await app.round_trip()
            tokens = sum(map(count_tokens, app.call.notes[notes:]))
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
            self.tally.declared += count_tokens(json.dumps(tool, separators=(",", ":")))
        self.tally.injected += sum(map(count_tokens, call.notes))
        used = [item for item in call.items if item["type"].startswith("function_call")]
        self.tally.tool_use += sum(count_tokens(text_of(item)) for item in used)


def share(tallies, measure="there"):
    return mean(hit for tally in tallies for hit in getattr(tally, measure))


def row(arm, said, heard):
    calls = said + heard
    rates = [tally.injected / MINUTES for tally in calls]
    parts = [mean(getattr(t, name) for t in calls) for name in ("declared", "tool_use", "injected")]
    return (
        f"{arm.name:20}{share(said):7.1%}{share(heard):7.1%}"
        f"{share(said, 'there_afresh'):9.1%}{share(heard, 'there_afresh'):7.1%}"
        f"{parts[0]:10.0f}{parts[1]:10.0f}{parts[2]:10.0f}{sum(parts):7.0f}"
        f"{mean(rates):8.1f}{max(rates):7.1f}"
        f"{max(t.before_idle for t in calls):10}{max(t.while_idle for t in calls):6}"
    )


def verdicts(tallies):
    said, heard = tallies[BOTH]
    calls = [tally for forms in tallies.values() for form in forms for tally in form]
    worst = max(tally.injected for tally in calls) / MINUTES
    return {
        f"Both, at least {TARGET_SHARE:.0%} as said": share(said) >= TARGET_SHARE,
        f"Both, at least {TARGET_SHARE:.0%} as heard": share(heard) >= TARGET_SHARE,
        f"At most {TARGET_TOKENS} injected tokens a minute in every call": worst <= TARGET_TOKENS,
        "None while idle": not any(tally.while_idle for tally in calls),
    }


async def report(path, client):
    scenarios = [json.loads(line) for line in path.read_text("utf-8").splitlines() if line]
    scripts = [[list(moments(scenario, form)) for scenario in scenarios] for form in FORMS]
    references = sum(bool(moment.wanted) for script in scripts[0] for moment in script)
    print(f"\n{path.name}: {len(scenarios)} calls, {references} references")
    print(f"{'':20}{'Item there':>14}{'Afresh':>16}{'Tokens added to a call':>37}", end="")
    print(f"{'Injected/min':>15}{'In silence':>16}")
    print(f"{'':20}   said  heard     said  heard  declared  tool use  injected  total", end="")
    print("    mean  worst  not idle  idle")
    tallies = {}
    for arm in ARMS:
        tallies[arm] = [[await Replay(arm, s).run(client) for s in each] for each in scripts]
        print(row(arm, *tallies[arm]), flush=True)
    for target, met in verdicts(tallies).items():
        print(f"{target}: {'met' if met else 'MISSED'}")


async def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    files = parser.parse_args().files
    print(__doc__.splitlines()[0])
    print("There: every target's identifying fields are in the window or the tool's reply.")
    print("Afresh: the same, without the replies to earlier references that the window holds.")
    print(f"In silence: tokens injected in the worst call; idle is from {IDLE_MINUTES} minutes on.")
    print("Tokens are voice-context's own estimate, which errs high.")
    with patch("voice_context._sidecar.relay_call._TICK_SECONDS", TICK_SECONDS):
        async with AsyncOpenAI(api_key=KEY) as client:
            for path in files:
                await report(path, client)


if __name__ == "__main__":
    asyncio.run(main())
