"""Items, replies and events in words. Everything returned is safe to print."""

import json
from collections.abc import Iterator
from datetime import datetime

from voice_context._agents.registry import AGENTS
from voice_context._base.frame import CLOSING, OPENING
from voice_context._base.records import FIELDS, SECTIONS, Event, Hit, ItemType, Json, title_of
from voice_context._base.text import printable, shorten
from voice_context._cli.common import command

HEADINGS: dict[ItemType, str] = {"action": "Pending", "draft": "Drafts", "result": "Results"}
_VERDICTS = {
    "match": "That is:",
    "ambiguous": "That could be any of these:",
    "none": "Nothing matches. The nearest are:",
}
_NOBODY = "Nobody is stored here by name. To look elsewhere, give --dir or --database."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_item(type: ItemType, fields: Json) -> tuple[str, str]:
    """An item's title, and the rest of what is known about it."""
    title = title_of(type, fields)
    details = [str(fields[name]) for name in FIELDS[type] if fields.get(name)][1:]
    if type == "action" and details[:1] == ["other"]:  # The default kind says nothing.
        del details[0]
    if type == "note":
        details += _marks_of_a_note(fields)
    return printable(title or "(untitled)"), printable(", ".join(details))


def _marks_of_a_note(fields: Json) -> Iterator[str]:
    if isinstance(evidence := fields.get("evidence"), dict):
        yield f"learned from the {evidence.get('role')}"
    yield from (name for name in ("pinned", "claim") if fields.get(name))
    if fields.get("until"):
        yield f"until {fields['until']}"


def describe_agent(status: Json) -> tuple[str, str]:
    """Who is in which state, and about what."""
    agent = AGENTS[name].title if (name := status.get("agent")) in AGENTS else name
    place = f" in {status['project']}" if status.get("project") else ""
    options = f" ({' / '.join(status['options'])})" if status.get("options") else ""
    details = filter(None, [status.get("question", "") + options, status.get("reason")])
    about = "; ".join(details) or status.get("request") or ""
    return printable(f"{agent}{place}: {status['state']}"), printable(about)


def describe_reply(reply: Json) -> Iterator[str]:
    """A `recent_context` reply, line by line."""
    if match := reply.get("match"):
        talk = reply.get("talk", ())
        if match["items"] or not talk:
            yield _VERDICTS[match["status"]] if match["items"] else "Nothing matches."
        for entry in match["items"][: 1 if match["status"] == "match" else None]:
            yield from _entry_lines(entry["type"], entry, f"{entry['type']}, {entry['status']}, ")
        yield from ["Talk", *(f"  {turn}" for turn in talk)] if talk else []
        return
    if agents := reply.get("agents"):
        yield "Agents"
        for status in agents:
            who, about = describe_agent(status)
            yield f"  {who} ({status['age']})"
            if about:
                yield f"    {about}"
    if "last_talk" in reply:
        yield f"No drafts, actions or results yet. There is talk: try `{command('history')}`."
        if "notes" not in reply:
            return
    if reply.keys() == {"note"}:
        yield "No context recorded yet. Try: " + command('draft "Draft A"')
        return
    for type, heading in HEADINGS.items():
        if entries := _entries(reply, type):
            yield heading
        for entry in entries:
            yield from _entry_lines(type, entry)
    if notes := reply.get("notes"):
        yield "Notes"
        yield from (line for entry in notes for line in _entry_lines("note", entry))
    if SECTIONS["action"] in reply and not _entries(reply, "action"):
        yield "Nothing is pending."
    for key, prefix in (("more", ""), ("note", "The model is told: "), ("warning", "Warning: ")):
        if key in reply:
            yield printable(f"{prefix}{reply[key]}")


def describe_hits(hits: list[Hit]) -> Iterator[str]:
    for hit in hits:
        who = hit.speaker or ", ".join(filter(None, (hit.type, hit.status)))
        yield printable(f"{_day_and_time(hit.at)} {hit.id} ({who}) {shorten(hit.text, 300)}")
    if not hits:
        yield "Nothing was found."


def describe_history_reply(reply: Json) -> Iterator[str]:
    """A `describe_history` or `expand_history` reply, line by line."""

    def line(entry: Json) -> str:
        about = entry.get("speaker") or f"{entry['age']}, {counted(entry['turns'], 'turn')}"
        return printable(f"{entry['id']} ({about}) {entry['text']}")

    if "summaries" in reply:
        yield from map(line, reply["summaries"])
        if "last_turn" not in reply:
            yield reply["note"]
            return
        yield f"{reply['turns_not_summarised']:,} turns are not summarised yet. The last turn:"
        yield line(reply["last_turn"])
        yield f"Open any of these with `{command('history ID')}`."
        return
    yield from map(line, reply.get("before", ()))
    title = title_of(reply["type"], reply) if reply["type"] in FIELDS else reply.get("role", "")
    yield printable(f"{reply['id']} ({reply['type']}, {reply['age']}) {title}")
    yield from (f"  {printable(text)}" for text in reply.get("text", "").splitlines())
    yield from map(line, [*reply.get("after", ()), *reply.get("sources", ())])
    if "more" in reply:
        yield f"Page {reply['page']} of {reply['pages']}. Add --page {reply['page'] + 1} for more."


def describe_list(name: str, reply: Json) -> Iterator[str]:
    """A page of a list, one line an entry, and then the total."""
    for entry in reply["entries"]:
        when = _day_and_time(datetime.fromisoformat(entry["ts"]))
        yield printable(" | ".join(filter(None, [when, entry.get("id"), *_listed(name, entry)])))
        yield from (f"  Problem: {printable(each)}" for each in entry.get("problems", ()))
    yield from (printable(f"Problem: {problem}") for problem in reply.get("problems", ()))
    if reply.get("why_nothing") and not reply["tokens"]:
        yield printable(reply["why_nothing"])
    yield _total(reply, f", {reply['tokens']:,} tokens" if "tokens" in reply else "")


def describe_people(reply: Json, search: str) -> Iterator[str]:
    """The name comes last, so that it cannot pass for another column."""

    def when(entry: Json) -> str:
        return _day_and_time(datetime.fromisoformat(entry["ts"])) if entry["ts"] else "No date"

    def problem(each: Json) -> str:
        return printable(f"{each['message']} ({each['code']})")

    for entry in reply["entries"]:
        state = "on a call" if entry["live"] else "no call  "
        yield f"{when(entry)} | {state} | {entry['label'] or '(no name stored) ' + entry['id']}"
        yield from (f"  Problem: {problem(each)}" for each in entry["problems"])
    if search.strip():
        yield _total(reply, "") if reply["total"] else "Nobody's name has that in it."
        return
    yield _total(reply, f", {reply['live']:,} on a call") if reply["total"] else _NOBODY
    if reply["live_anonymous"]:
        yield f"Live, and naming nobody: {counted(reply['live_anonymous'], 'call')}."
    if reply["anonymous_problems"]:
        yield "Problems of anonymous calls and of the sidecar, in the last day:"
        yield from (f"  {when(each)} | {problem(each)}" for each in reply["anonymous_problems"])


def _total(reply: Json, more_figures: str) -> str:
    page, pages = reply["page"], reply["pages"]
    place = f" Page {page} of {pages}." if pages > 1 else ""
    more = f" Add --page {page + 1} for more." if page < pages else ""
    return f"{reply['total']:,} in all{more_figures}.{place}{more}"


def _listed(name: str, entry: Json) -> tuple[str, ...]:
    match name:
        case "agents":
            return describe_agent(entry)
        case "calls" | "summaries":
            size = counted(entry["turns"], "turn")
            about = entry.get("text") or entry.get("summary") or entry["opening"]
            return size + ", live" * entry.get("live", False), about
        case "turns":
            return entry["speaker"] or entry["role"], entry["text"]
        case "told":
            label, text = _label_and_text(entry["kind"], data := entry["data"])
            if why := entry.get("undelivered"):
                if entry["kind"] == "injection":
                    text = f"{data['kind']}: {_body(data['text'])}"
                return "not delivered", why, entry["blank"] or text
            return label, entry["blank"] or text
    title, details = describe_item(entry["type"], entry["fields"])
    has_ended = entry["status"] != "active" and name != "results"
    return title, details, entry["status"] if has_ended else ""


def _entry_lines(type: ItemType, entry: Json, lead: str = "") -> Iterator[str]:
    title, details = describe_item(type, entry)
    age = entry.get("age") or entry["when"]  # A standing note has only its day and time.
    yield f"  {title} ({lead}{age}{', stale' if entry.get('stale') else ''})"
    if details:
        yield f"    {details}"


def describe_event(event: Event) -> tuple[str, str]:
    """A short label, and what happened."""
    label, text = _label_and_text(event.kind, event.data)
    return printable(label), printable(text)


def _label_and_text(kind: str, data: Json) -> tuple[str, str]:
    match kind, data:
        case "draft" | "action" | "result" | "note", {"type": type, "status": status}:
            title, details = describe_item(type, data)
            usual = "pending" if kind == "action" else kind
            label = usual if status == "active" or kind == "result" else status
            return label, f"{title} ({details})" if details else title
        case "agent", {"state": _}:
            return kind, ": ".join(filter(None, describe_agent(data)))
        case "turn", {"role": role, "text": text}:
            return role, text
        case "tool_call", {"name": name, "reply": dict(reply)}:
            arguments = _compact(data["arguments"]) if data.get("arguments") else ""
            return "tool", f"{name}({arguments}) answered: {_gist(reply)}"
        case "injection", {"kind": injection_kind, "tokens": tokens, "text": text}:
            return "injected", f"{injection_kind}, {tokens} tokens: {_body(text)}"
        case "not_injecting", {"session": session, "message": message}:
            return "call", f"{session} gets no injections. {message}"
        case "session_started" | "session_ended", {"session": session}:
            return "call", f"{session} {kind.removeprefix('session_')}"
        case "call_summary", {"session": session, "text": text}:
            return "summary", f"{session}: {text}"
        case "paused", _:
            return kind, "Nothing is injected and no talk is recorded."
        case "resumed", _:
            return kind, "Injecting and recording again."
        case "problem" | "compaction", {"message": message}:
            return kind, message
    return kind, _compact(data)


def _body(injection: str) -> str:
    return injection.removeprefix(OPENING).removesuffix(CLOSING)  # These are the same every time.


def _gist(reply: Json) -> str:
    if match := reply.get("match"):
        return f"{match['status']}: " + "; ".join(title_of(i["type"], i) for i in match["items"])
    titles = [title_of(type, entry) for type in HEADINGS for entry in _entries(reply, type)]
    return "; ".join(titles) or _compact(reply)


def _entries(reply: Json, type: ItemType) -> list[Json]:
    section = reply.get(SECTIONS[type]) or []
    entries = [section] if isinstance(section, dict) else section
    return [*entries, *reply.get("also_pending", ())] if type == "action" else entries


def _day_and_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
