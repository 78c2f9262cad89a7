"""Items, replies and events in words. Everything returned is safe to print."""

import json
from collections.abc import Iterator

from voice_context._frame import CLOSING, OPENING
from voice_context._records import FIELDS, SECTIONS, Event, ItemType, Json, title_of
from voice_context._text import printable

HEADINGS: dict[ItemType, str] = {"action": "Pending", "draft": "Drafts", "result": "Results"}
_VERDICTS = {
    "match": "That is:",
    "ambiguous": "That could be any of these:",
    "none": "Nothing matches. The nearest are:",
}


def describe_item(type: ItemType, fields: Json) -> tuple[str, str]:
    """An item's title, and the rest of what is known about it."""
    title = title_of(type, fields)
    details = [str(fields[name]) for name in FIELDS[type] if fields.get(name)][1:]
    if type == "action" and details[:1] == ["other"]:  # The default kind says nothing.
        del details[0]
    return printable(title or "(untitled)"), printable(", ".join(details))


def describe_reply(reply: Json) -> Iterator[str]:
    """A `recent_context` reply, line by line."""
    if match := reply.get("match"):
        yield _VERDICTS[match["status"]] if match["items"] else "Nothing matches."
        for entry in match["items"][: 1 if match["status"] == "match" else None]:
            yield from _entry_lines(entry["type"], entry, f"{entry['type']}, {entry['status']}, ")
        return
    if reply.keys() == {"note"}:
        yield 'No context recorded yet. Try: voice-context draft "Draft A"'
        return
    for type, heading in HEADINGS.items():
        if entries := _entries(reply, type):
            yield heading
        for entry in entries:
            yield from _entry_lines(type, entry)
    if SECTIONS["action"] in reply and not _entries(reply, "action"):
        yield "Nothing is pending."
    for key, prefix in (("more", ""), ("note", "The model is told: "), ("warning", "Warning: ")):
        if key in reply:
            yield printable(f"{prefix}{reply[key]}")


def describe_history_reply(reply: Json) -> Iterator[str]:
    """A `describe_history` or `expand_history` reply, line by line."""

    def line(entry: Json) -> str:
        about = entry.get("speaker") or f"{entry['age']}, {entry['turns']:,} turns"
        return printable(f"{entry['id']} ({about}) {entry['text']}")

    if "summaries" in reply:
        yield from map(line, reply["summaries"])
        if "last_turn" not in reply:
            yield reply["note"]
            return
        yield f"{reply['turns_not_summarised']:,} turns are not summarised yet. The last turn:"
        yield line(reply["last_turn"])
        yield "Open any of these with `voice-context history ID`."
        return
    yield from map(line, reply.get("before", ()))
    title = title_of(reply["type"], reply) if reply["type"] in FIELDS else reply.get("role", "")
    yield printable(f"{reply['id']} ({reply['type']}, {reply['age']}) {title}")
    yield from (f"  {printable(text)}" for text in reply.get("text", "").splitlines())
    yield from map(line, [*reply.get("after", ()), *reply.get("sources", ())])
    if "more" in reply:
        yield f"Page {reply['page']} of {reply['pages']}. Add --page {reply['page'] + 1} for more."


def _entry_lines(type: ItemType, entry: Json, lead: str = "") -> Iterator[str]:
    title, details = describe_item(type, entry)
    yield f"  {title} ({lead}{entry['age']}{', stale' if entry.get('stale') else ''})"
    if details:
        yield f"    {details}"


def describe_event(event: Event) -> tuple[str, str]:
    """A short label, and what happened."""
    label, text = _label_and_text(event.kind, event.data)
    return printable(label), printable(text)


def _label_and_text(kind: str, data: Json) -> tuple[str, str]:
    match kind, data:
        case "draft" | "action" | "result", {"type": type, "status": status}:
            title, details = describe_item(type, data)
            usual = "pending" if kind == "action" else kind
            label = usual if status == "active" or kind == "result" else status
            return label, f"{title} ({details})" if details else title
        case "turn", {"role": role, "text": text}:
            return role, text
        case "tool_call", {"name": name, "reply": dict(reply)}:
            arguments = _compact(data["arguments"]) if data.get("arguments") else ""
            return "tool", f"{name}({arguments}) answered: {_gist(reply)}"
        case "injection", {"kind": injection_kind, "tokens": tokens, "text": text}:
            notes = text.removeprefix(OPENING).removesuffix(CLOSING)  # The same every time.
            return "injected", f"{injection_kind}, {tokens} tokens: {notes}"
        case "session_started" | "session_ended", {"session": session}:
            return "call", f"{session} {kind.removeprefix('session_')}"
        case "paused", _:
            return kind, "Nothing is injected and no talk is recorded."
        case "resumed", _:
            return kind, "Injecting and recording again."
        case "problem", {"message": message}:
            return kind, message
    return kind, _compact(data)


def _gist(reply: Json) -> str:
    if match := reply.get("match"):
        return f"{match['status']}: " + "; ".join(title_of(i["type"], i) for i in match["items"])
    titles = [title_of(type, entry) for type in HEADINGS for entry in _entries(reply, type)]
    return "; ".join(titles) or _compact(reply)


def _entries(reply: Json, type: ItemType) -> list[Json]:
    section = reply.get(SECTIONS[type]) or []
    return [section] if isinstance(section, dict) else section


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
