"""Whether the reply that ends a turn reports finished work, and its one-sentence subject.

The word lists are English. In other languages the turn's tool use and the reply's length decide.
"""

import time

from voice_context._agents.hook.scene import Scene, key

_SUBJECT_CHARS = 160
_LONG_ANSWER_CHARS = 400


def _phrases(text: str) -> tuple[str, ...]:
    return tuple(f" {' '.join(phrase.split())} " for phrase in text.split(","))


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COURTESY = _set("""
    ok okay sure yes yep yeah no great good perfect excellent awesome nice cool alright right got it
    done all set finished complete completed thanks thank thx you very much so a lot hi hello hey
    there morning afternoon evening night bye goodbye cheers how are is going today work job that
    that's looks sounds understood of course absolutely certainly everything lol for the help
    catch point question idea call find news fair oops whoops ah oh hmm well indeed exactly my
    bad mistake you're were totally quite thing agreed noted too
""")
# A clause that opens so is only manners. What follows it may be the news.
_MANNERS = _phrases("""
    you're welcome, you are welcome, you're right, you're absolutely, no problem, no worries,
    my pleasure, any time, anytime, glad, happy to, i'm glad, i'm happy, thanks, thank you, sorry,
    i'm sorry, i apologize, apologies, my apologies, hello, hi, hey, good morning, sounds good,
    got it, understood, as requested, as you asked
""")
# A sentence that opens so talks about the conversation, or about work still to come.
_ASIDES = _phrases("""
    i'm here, i'm ready, i'm doing, doing well, good luck, good night, have a, hope, i hope, enjoy,
    see you, talk, ready when, ready to, ready for, let me, just let, just ask, just say, feel free,
    if you, i'll, i will, i'm going to, i can, now i'll, now let, here's what, here is what,
    here's a summary, here's the summary, will do, want me, shall i, should i, would you, do you
""")
# "I can confirm", "Happy to report": these only introduce what the sentence says.
_TELLING = _set("confirm report note see say tell")
_TO_WHOM = _set("i i'm i'll will can am happy glad sorry pleased to now also just let me")

# An idle clause is made of these words alone. Any other word may be news.
_NOTHING = _set("no nothing none zero 0 empty idle quiet unchanged clear drained heartbeat")
_ROUTINE = _set("""
    checked checking check polled polling poll scanned scan looked pass tick cycle iteration loop
    sleeping sleep waiting standing still
""")
_FILLER = _set("""
    i i'll i've i'm the a an your is are was were has have there there's it it's all to in at on for
    of by as since from this that will be back again now right yet so far last next time today
    currently else more further new unread pending queued open urgent due outstanding remaining
    left found needs need needed required requested requiring attention do process report action
    actions activity change changes changed update updates response work task tasks job jobs item
    items message messages email emails mail ticket tickets alert alerts notifications requests
    queue inbox status running progress run finished complete completed done ok going until
    minute minutes min seconds hour hours am pm utc moment here came arrived
""")
_NO_NEWS = _phrases("no new, nothing new, no unread, no pending, zero new, 0 new, still no")
_LOOKING = _set("checked polled scanned")
_JOINTS = _set("and but because so though although except while")

_IRREGULAR = _set("""
    wrote rewrote overwrote built rebuilt made sent resent found set reset put split took cut ran
    reran paid bought sold broke lost undid shut froze hid threw gave told brought
""")
_DOERS = _set("i i've we we've")
_ADVERBS = _set("have just also now already then successfully accidentally")
_STATES = _phrases("""
    is now, are now, is live, is ready, are ready, now pass, now passes, now works, tests pass,
    has been, have been, is fixed, is deployed, is done, is complete, is finished, succeeded,
    went through
""")
_BREAKS = (", ", "; ", ": ", " — ", "—", " – ", " - ")


def record(scene: Scene) -> None:
    reply = scene.event.reply
    if scene.noted("reported") or not _is_work(scene, reply) or scene.excludes(reply):
        return
    if line := subject(scene.opening(reply)):
        # Without a prompt to tell turns apart, only the newest result can show a repeat.
        began = scene.turn_began()
        # Loops keep status files, so an edit beside idle words proves nothing.
        new_work = (
            bool(began) and scene.noted("edited") and not any(map(_says_nothing, _clauses(reply)))
        )
        delivery = key(scene.session, began or time.time(), reply)
        scene.capture.reply(line, reply, key=delivery, new_work=new_work)


def is_chat(text: str) -> bool:
    """Nothing but greetings, thanks and assent."""
    return len(text) < 100 and _COURTESY.issuperset(_words(text))


def is_idle(text: str) -> bool:
    """A short report in which every clause says that nothing happened, or is routine."""
    if len(text) > _LONG_ANSWER_CHARS:
        return False
    clauses = _clauses(text)
    return any(map(_says_nothing, clauses)) and all(
        _says_nothing(clause) or _is_routine(clause) or _is_padding(clause) for clause in clauses
    )


def subject(text: str) -> str:
    """An early sentence with a deed; failing that, the first that says something."""
    from voice_context._agents.hook.prose import paragraphs
    from voice_context._text import shorten

    said = _statements(text) or [block for _, block in paragraphs(text)]
    said = [each for each in said if not is_idle(each)] or said
    if not said:
        return ""
    first = said[0]
    if not (_is_outcome(first) or first.endswith(":")):
        first = next(filter(_claims_a_deed, said[:3]), first)
    if first.endswith(":") and first != said[-1]:  # It only introduces what follows.
        first += " " + said[said.index(first) + 1]
    return shorten(first.rstrip(":"), _SUBJECT_CHARS)


def _is_work(scene: Scene, reply: str) -> bool:
    # Idle even after an edit: loops keep status files.
    if is_chat(reply) or is_idle(reply) or not (said := _statements(reply)):
        return False
    if scene.noted("used-tools"):
        return True
    if scene.noted("chat"):
        return False
    return sum(map(len, said)) > _LONG_ANSWER_CHARS or any(map(_is_outcome, said))


def _clauses(text: str) -> list[str]:
    text = text[:2000].replace("\n", " | ") + " "
    for mark in (*_BREAKS, ". ", "! ", "? ", "(", *(f" {word} " for word in _JOINTS)):
        text = text.replace(mark, " | ")
    return [clause for clause in text.split("|") if _words(clause)]


def _says_nothing(clause: str) -> bool:
    words = _words(clause)
    if _claims_a_deed(clause) and "found" not in words:
        return False
    if _opens(clause, _NO_NEWS) and len(words) <= 8:  # Of whatever is being watched.
        return True
    quiet = _NOTHING.intersection(words) or _opens(
        clause, (" still ", " standing by ", " sleeping ")
    )
    return bool(quiet) and words != ["no"] and _is_plain(words)


def _is_routine(clause: str) -> bool:
    words = _words(clause)
    looked = [word for word in words if word not in _DOERS][:1] + words[-1:]
    if _LOOKING.intersection(looked) and len(words) <= 8:
        return True
    return _is_plain(words) and (not _ROUTINE.isdisjoint(words) or all(map(_is_number, words)))


def _is_plain(words: list[str]) -> bool:
    return all(w in _FILLER or w in _ROUTINE or w in _NOTHING or _is_number(w) for w in words)


def _is_number(word: str) -> bool:
    return word[0].isdigit()


def _is_padding(clause: str) -> bool:
    return not _statement(clause.strip())


def _statements(text: str) -> list[str]:
    """What the sentences say besides courtesies, questions and promises. Headings are labels."""
    from voice_context._agents.hook.prose import paragraphs
    from voice_context._text import sentences

    kept = []
    for heading, block in paragraphs(text[:20_000]):
        if heading and len(block.split()) < 3:
            continue
        for sentence in sentences(block.replace("e.g. ", "e.g.\xad").replace("i.e. ", "i.e.\xad")):
            if said := _statement(sentence.replace("\xad", " ")):
                kept.append(said)
    return kept


def _statement(sentence: str) -> str:
    """The sentence from where its courtesy ends. Empty if nothing is left."""
    rest, aside = sentence, False
    while rest := _without_introduction(rest):
        at, mark = min(((rest.find(m), m) for m in _BREAKS if m in rest), default=(len(rest), ""))
        lead = rest[:at]
        polite = is_chat(lead) or _opens(lead, _MANNERS)
        if (
            _claims_a_deed(lead)
            and not is_chat(lead)
            and not _opens(lead, (" if ", " glad ", " hope "))
        ):
            if rest.endswith(("?", "？")):  # "I fixed it, shall I push?"
                rest = f"{lead}." if mark else ""
            aside = False
            break
        if not (polite or _opens(lead, _ASIDES)):
            break
        aside |= not polite
        rest = rest[at + len(mark) :].strip().removeprefix("but ").removeprefix("and ")
    if rest.endswith(("?", "？")) or (aside and not _is_outcome(rest)):
        return ""
    return rest if rest == sentence else rest[:1].upper() + rest[1:]


def _without_introduction(sentence: str) -> str:
    words = sentence.split(" ")
    for n, word in enumerate(" ".join(_words(each)) for each in words[:5]):
        if (
            n
            and word in _TELLING
            and words[n + 1 : n + 2] not in (["you"], ["if"], ["what"], ["back"], ["whether"])
        ):
            # "Let me confirm" and "I'll report" are promises, unless "that" follows.
            that = words[n + 1 : n + 2] == ["that"]
            if that or {"can", "to"}.intersection(words[:n]):
                return " ".join(words[n + 1 + that :])
        if word not in _TO_WHOM:
            break
    return sentence


def _claims_a_deed(sentence: str) -> bool:
    """A past verb that opens the sentence or follows "I". Looking is no deed."""
    words = ["i", *(word for word in _words(sentence) if word not in _ADVERBS)]
    return any(
        words[n] in _DOERS and _is_past(word) and word not in _ROUTINE | _LOOKING
        for n, word in enumerate(words[1:])
    )


def _is_outcome(sentence: str) -> bool:
    """A deed or its effect: "I've added…", "Pricing page deployed", "The page is live"."""
    words = _words(sentence)
    for word in words[:8]:
        if word in ("no", "nothing", "not", "still", "0"):
            break
        if _is_past(word) and word not in _ROUTINE | _LOOKING:
            return True
    spaced = f" {' '.join(words)} "
    return _claims_a_deed(sentence) or any(phrase in spaced for phrase in _STATES)


def _is_past(word: str) -> bool:
    regular = len(word) > 4 and word.endswith("ed") and not word.endswith("eed")
    return (regular and not word.startswith("un")) or word in _IRREGULAR


def _opens(text: str, phrases: tuple[str, ...]) -> bool:
    return f" {' '.join(_words(text))} ".startswith(phrases)


def _words(text: str) -> list[str]:
    lowered = text.lower().replace("’", "'")
    return "".join(c if c.isalnum() or c == "'" else " " for c in lowered).split()
