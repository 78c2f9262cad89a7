"""Tells a payment card's number from other long numbers."""

from voice_context._base.masking.digit_runs import compiled

_DOUBLED = str.maketrans("0123456789", "0246813579")
_ISSUED = r"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6[0245]\d\d|35\d\d)\d{12}$|3[47]\d{13}$|3[068]\d{12}$"


def _passes_luhn(digits: str) -> bool:
    summed = digits[::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(summed.encode()) - ord("0") * len(summed)) % 10 == 0


def may_start_a_card(digits: str) -> bool:
    return bool(compiled(r"2[2-7]|[3-6]").match(digits))


def starts_with_a_card(groups: list[str], *, any_issuer: bool = False) -> bool:
    return bool(card_at_start(groups, any_issuer=any_issuer))


def card_at_start(groups: list[str], *, any_issuer: bool = False) -> str | None:
    """Its digits. An expiry date and a code may follow it."""
    digits, issued = "", compiled("[2-6]" if any_issuer else _ISSUED)
    for group in groups:
        digits += group
        if len(digits) > 19:
            break
        if len(digits) > 12 and issued.match(digits) and _passes_luhn(digits):
            return digits
    return None
