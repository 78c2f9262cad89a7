"""What the Hermes plugin runs in our environment: `DIR OPERATION`, with JSON in and out."""

import json
import sys
from contextlib import closing
from typing import Any

from voice_context._agents.hook.events import HookEvent
from voice_context._agents.hook.run import HookRun
from voice_context._agents.registry import AGENTS
from voice_context._api.coding_agent import AgentMemory
from voice_context._api.context import VoiceContext
from voice_context._api.upkeep import leave_reads_unrecorded, reading_tools
from voice_context._base.agent_status import HERMES
from voice_context._base.frame import framed, quoted, without_frames
from voice_context._base.records import Json, title_of
from voice_context._base.times import from_epoch


def answer(directory: str, operation: str, given: Json) -> Json:
    settings: dict[str, Any] = {}
    if window := given.get("window"):
        settings["compression"] = {"context_tokens": window}
    with VoiceContext(directory, **settings) as ctx:
        tools = reading_tools(ctx)
        if operation == "call":
            leave_reads_unrecorded(ctx)
        match operation:
            case "tools":
                return {"tools": tools.declarations("json-schema")}
            case "call":
                return tools.call(given["name"], given["arguments"], compact=True)
            case "prefetch":
                return {"text": _meant(ctx, given["query"])}
            case "record":
                with closing(AgentMemory(directory, None, HERMES)) as memory:
                    _record(ctx, memory, directory, given)
                return {}
            case "compress":
                with ctx.session(given["session"], owner=given["owner"]) as session:
                    return {"messages": session.begin_turn().after_overflow(given["messages"])}
    raise ValueError(f"There is no operation {operation!r}. Run `voice-context init --hermes`.")


def _record(ctx: VoiceContext, memory: AgentMemory, directory: str, given: Json) -> None:
    """An exchange, once it has ended. The hooks may have kept its prompt already."""
    prompted = given.get("prompted") or {"session": given["session"]}
    if "at" in prompted and memory.typed.was_shut_since(from_epoch(prompted["at"])):
        return
    agent, texts = AGENTS[HERMES], [text or "" for text in given["said"].values()]
    event = HookEvent({"session_id": prompted["session"]}, agent)
    run = HookRun(agent, event, directory, root=None, project=None)
    if run.marked("withheld") or run.excludes(*map(without_frames, texts)):
        return
    for role, text in given["said"].items():
        if said := without_frames(text or "").strip():
            turn = ctx.add_turn(role, said, session=given["session"], source=HERMES)
            if turn and role == "user":
                memory.typed.give_way_to(turn, run.session)


def _meant(ctx: VoiceContext, words: str) -> str:
    """The item that the user's words point to, however old. The hooks tell of the newest."""
    match = {} if ctx.paused else ctx.recent_context(words).get("match", {})
    if match.get("status") != "match":
        return ""
    item = match["items"][0]
    title = quoted(title_of(item["type"], item))
    about = f"{item['status']}, {item['age']}, id {item['id']}"
    return framed([f"The user may mean the {item['type']} {title} ({about})."])


if __name__ == "__main__":
    json.dump(answer(sys.argv[1], sys.argv[2], json.load(sys.stdin)), sys.stdout)
