"""What a number looks like where it stands: an amount, a date, an address or a card's."""

from collections.abc import Iterator

from voice_context._base.masking.card_numbers import starts_with_a_card
from voice_context._base.masking.digit_runs import SSN_SHAPE, Run, compiled, digit_runs
from voice_context._base.masking.talk_words import plain

_REACH = 120  # How many characters before a number can name it.
SENTENCE_END = r"(?<!\.)(?<!\bno)\.(?=\s)|[?!\n。？！؟।]"
_CLAUSE_END = rf"{SENTENCE_END}|[,;:、，]|\b(?:and|but)\b"
_MONTH = r"(?:(?:jan|febr)uary|march|april|june|july|august|(?:septem|octo|novem|decem)ber)"
_QUANTITY_BEFORE = rf"(?:[$€£¥₹+/]|(?<![\s-])-|(?<![a-z.])\.|\b{_MONTH},?\ )$"
AMOUNT = r"\d+[.,]\d\d?|\d{1,3}(?:,\d{3})+(?:\.\d\d)?"  # Or a PIN, as a recogniser writes it.
_QUANTITY = r"""(?:\d{4}-\d\d-\d\d|\d\d?[.-]\d\d?[.-]\d{4}
    |\d+\.\d+\.\d{1,2}|(?:1[ -])?\d{3}[ .-]\d{3}[ .-]\d{4}|\d{3}-\d{4})"""
_QUANTITY_AFTER = r"""[%/]|[.,:-]\d|\ ?(?:[€£$円元]|(?:dollars?|bucks|euros?|pounds|rupees|pesos|usd
    |eur|gbp|cents|percent|points|miles|people|times|digits|characters|(?:minute|hour|day|year)s)\b)
    |(?:\ (?!(?:and|at|on|in|for|the|my|is)\b)\w{1,20}){1,3}?
        \ (?:street|st|avenue|ave|road|rd|boulevard|blvd|lane|drive|parkway|court|square)\b"""


class Number:
    """A run, with the text on each side of it up to the next run, so nothing is read twice."""

    def __init__(self, text: str, run: Run, start: int, end: int) -> None:
        self.run, self.digits, self.written = run, run.digits, text[run.start : run.end]
        self.is_first = start == 0
        self.after_capitals = text[max(0, run.start - 4) : run.start].isupper()
        self.before = plain(text[max(start, run.start - _REACH) : run.start])
        self.after = plain(text[run.end : min(end, run.end + 60)])

    def clause(self) -> tuple[str, str]:
        ends = compiled(_CLAUSE_END)
        return ends.split(self.before)[-1], ends.split(self.after)[0]

    def is_quantity(self) -> bool:
        return bool(
            compiled(_QUANTITY_BEFORE).search(self.before[-12:])
            or compiled(_QUANTITY).fullmatch(self.written[:40])
            or compiled(_QUANTITY_AFTER).match(self.after)
        )


def numbers_in(text: str) -> Iterator[Number]:
    # A single digit is read as a word, as in "one-time code" and "the 3 digits on the back".
    runs = [run for run in digit_runs(text) if len(run.digits) > 1 or not run.groups]
    runs = [run for run in runs if not text.startswith((" digit", "-digit"), run.end)]
    for n, run in enumerate(runs):
        start = runs[n - 1].end if n else 0
        yield Number(text, run, start, runs[n + 1].start if n + 1 < len(runs) else len(text))


def has_secret_shape(number: Number) -> bool:
    """Of a card number or a US social security number."""
    written, before = number.written, number.before[-40:]
    if compiled(SSN_SHAPE).fullmatch(written):
        return True
    if len(number.digits) < 13:
        return False
    if compiled(r"[+/.-]$(?<!\.\.)").search(before) or compiled(r"\.\d{5}").search(written):
        return False  # Part of a path, an id or a decimal.
    if compiled(r"card|visa|amex|credit|debit|cc\b|pay").search(before):
        return starts_with_a_card(number.run.groups, any_issuer=True)
    opens_text = number.is_first and not number.before.strip(" ,")
    alone = opens_text or compiled(r"(?:\bis|'s)[ ,]*$").search(before)
    if (written.isdigit() and not alone) or compiled(r",\ ?\d\d?\d?,").search(written):
        return False  # An id, or a list of small numbers.
    short = len(written) < (45 if written[0].isdigit() else 200)
    return short and starts_with_a_card(number.run.groups)
