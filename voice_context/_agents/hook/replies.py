"""Whether the reply that ends a turn reports finished work, and its one-sentence subject.

The word lists are English. In other languages the turn's tool use and the reply's length decide.
"""

import re

from voice_context._agents.hook.scene import Scene, key

_SUBJECT_CHARS = 160
_LONG_ANSWER_CHARS = 400


def _phrases(text: str) -> list[str]:
    return [f" {' '.join(phrase.split())} " for phrase in text.split(",")]


_COURTESY = """
    ok okay sure yes yep yeah no great good perfect excellent awesome nice cool alright right got it
    done all set finished complete completed thanks thank thx you very much so a lot hi hello hey
    there morning afternoon evening night bye goodbye cheers how are is going today work job that
    that's looks sounds understood of course absolutely certainly everything lol for the help
"""
# A sentence that opens so talks about the conversation, or about work still to come.
_ASIDES = _phrases("""
    you're welcome, you are welcome, you're right, you're absolutely, no problem, no worries,
    my pleasure, any time, anytime, glad, happy to, i'm glad, i'm happy, i'm here, i'm ready,
    i'm doing, doing well, thanks, thank you, sorry, i'm sorry, i apologize, hello, hi, hey,
    good morning, good luck, good night, have a, hope, i hope, enjoy, see you, talk, ready when,
    ready to, ready for, let me, just let, feel free, if you, i'll, i will, i'm going to, i can,
    now i'll, now let, here's what, here is what, here's a summary, here's the summary,
    good question, great question, sounds good, got it, understood, will do
""")
_IDLE = _phrases("""
    nothing to do, nothing to process, nothing to report, nothing new, nothing pending,
    nothing in the queue, nothing queued, nothing waiting, nothing yet, no messages,
    nothing changed, nothing has changed, nothing needs, no new, no pending, no tasks, no work,
    no change, no changes, no updates, no action, no activity, no response requested, is empty,
    still empty, queue empty, inbox empty, idle, all quiet, standing by, still waiting, waiting for,
    still running, still in progress, sleeping, check again, check back, next check, next pass,
    heartbeat, heartbeat ok, all clear, 0 new, 0 pending, 0 tasks, unchanged
""")
# What a loop does even on a pass with nothing to do.
_ROUTINE = """
    checked polled scanned looked waited reviewed verified confirmed completed finished ran
"""
_IRREGULAR = "wrote rewrote built rebuilt made sent found set put split took cut ran"
_STATES = _phrases("""
    is now, are now, is live, is ready, are ready, now pass, now passes, now works, tests pass,
    has been, have been, is fixed, is deployed, is done, is complete, is finished, succeeded
""")


def record(scene: Scene) -> None:
    reply = scene.event.reply
    if scene.noted("reported") or not _is_work(scene, reply) or scene.excludes(reply):
        return
    if line := subject(scene.opening(reply)):
        # A loop that says the same on every pass, but for the time, has said it once.
        new_work = scene.noted("edited") and not _has(reply, _IDLE)
        occasion = scene.turn_began() if new_work else None
        timeless = re.sub(r"\d\d?:\d\d(:\d\d)?|(?i:pass|iteration|cycle) #?\d+", "", reply)
        scene.capture.result(line, reply, key=key(scene.session, occasion, timeless))


def is_chat(text: str) -> bool:
    """Nothing but greetings, thanks and assent."""
    return len(text) < 100 and set(_words(text)) <= set(_COURTESY.split())


def is_idle(text: str) -> bool:
    """A short report that nothing happened."""
    if len(text) > _LONG_ANSWER_CHARS or not _has(text, _IDLE):
        return False
    return not any(_tells_of_a_deed(each, besides=_ROUTINE) for each in _statements(text))


def subject(text: str) -> str:
    """The first sentence that says something; failing that, the first."""
    from voice_context._agents.hook.prose import paragraphs
    from voice_context._text import shorten

    said = _statements(text) or [block for _, block in paragraphs(text)]
    if not said:
        return ""
    first = next(filter(_tells_of_a_deed, said), said[0]) if _has(said[0], _IDLE) else said[0]
    if first.endswith(":") and first != said[-1]:  # It only introduces what follows.
        first += " " + said[said.index(first) + 1]
    return shorten(first.rstrip(":"), _SUBJECT_CHARS)


def _is_work(scene: Scene, reply: str) -> bool:
    if is_chat(reply) or not (said := _statements(reply)):
        return False
    if is_idle(reply):  # Even after an edit: loops keep status files.
        return False
    if scene.noted("used-tools"):
        return True
    if scene.noted("chat"):
        return False
    long = sum(map(len, said)) > _LONG_ANSWER_CHARS
    return long or any(_tells_of_a_deed(each) or _has(each, _STATES) for each in said)


def _statements(text: str) -> list[str]:
    """The sentences that are neither courtesy, question nor promise. Headings are only labels."""
    from voice_context._agents.hook.prose import paragraphs
    from voice_context._text import sentences

    kept = []
    for heading, block in paragraphs(text[:20_000]):
        if heading and len(block.split()) < 3:
            continue
        for sentence in sentences(block.replace("e.g. ", "e.g.\xad").replace("i.e. ", "i.e.\xad")):
            sentence = sentence.replace("\xad", " ")
            for mark in (", ", " — ", " - ", ": "):  # "Done, the page is live."
                lead, found, rest = sentence.partition(mark)
                greeting = lead.startswith(("Hi ", "Hey ", "Hello ")) and lead.count(" ") == 1
                if found and (greeting or is_chat(lead)):
                    sentence = rest[:1].upper() + rest[1:]
            aside = f" {' '.join(_words(sentence))} ".startswith(tuple(_ASIDES))
            if not (aside or is_chat(sentence) or sentence.endswith(("?", "？"))):
                kept.append(sentence)
    return kept


def _tells_of_a_deed(sentence: str, besides: str = "") -> bool:
    """A past verb at or near the start: "Fixed…", "I've added…", "Pricing page deployed"."""
    for word in _words(sentence)[:8]:
        if word in ("no", "nothing", "not", "still", "0"):
            break
        if word in besides.split():
            continue
        past = len(word) > 4 and word.endswith("ed") and not word.endswith("eed")
        if past and not word.startswith("un"):
            return True
        if word in _IRREGULAR.split() and not _has(sentence, _IDLE):
            return True
    return False


def _has(text: str, phrases: list[str]) -> bool:
    spaced = f" {' '.join(_words(text))} "
    return any(phrase in spaced for phrase in phrases)


def _words(text: str) -> list[str]:
    lowered = text.lower().replace("’", "'")
    return "".join(c if c.isalnum() or c == "'" else " " for c in lowered).split()
