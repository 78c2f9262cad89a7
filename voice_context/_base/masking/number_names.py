"""What a piece of talk calls a number: a kind of secret, or something else.

Every function takes a short, lower-case piece of text.
"""

import re
from enum import Enum, auto
from itertools import pairwise

from voice_context._base.masking.digit_runs import compiled
from voice_context._base.masking.talk_words import COPULAS, ORDINARY, REQUESTS, words_of


class Kind(Enum):
    CODE = auto()  # A PIN, or a one-time code.
    CVV = auto()
    SSN = auto()
    CARD = auto()
    PASSWORD = auto()
    UNKNOWN_SECRET = auto()  # It was masked, and its name is out of sight.
    IDENTIFIER = auto()  # It may have any shape, even a card number's.
    QUANTITY = auto()  # An amount, a date or an address: never shaped like a card number.

    @property
    def is_secret(self) -> bool:
        return self not in (Kind.IDENTIFIER, Kind.QUANTITY)


# They name a number that follows at once, but a question about one need not ask for its number.
THINGS = ("order", "invoice", "ticket", "part", "case", "booking")
_NUMBER = r"(?:[ -]?(?:numbers?|num|no\b\.?|code|id|nummer))?"
_CARD = r"""(?:card|visa|master\ ?card|amex|american\ express|discover(?=\ (?:card|number))
    |maestro|cc|(?:credit|debit)(?=\ (?:card|number))
    |tarjeta|cart[ae]|cartão|kart[aeyı]|карт[аыуе])"""
_SSN = r"""(?:ssn|ss(?=\ n)|social(?:\ security|\ insurance)?|tax(?:payer)?\ id(?:entification)?
    |i?tin(?=\ n)|segur(?:o|idad)\ social|sécurité\ sociale|sozialversicherungs)"""
# Before "number", these do not say what it is the number of.
_VAGUE = r"""(?:an?|the|this|that|my|your|his|her|our|their|its?|is|and|or|of|with|what|which|new
    |old|other|another|same|long|big|full|whole|entire|complete|correct|right|wrong|real|actual
    |digits?|first|second|next|following|main|front|payment|billing|enter|say|use|have|got|\w+'s
    |u+[hm]+|ok|okay|yes|yeah|no|so|sure|sorry|please|oh|wait|actually|charge|pay|try|take
    |those|these|two|three|four|five|six|seven|eight|nine)"""
_SENT = r"(?:sent|texted|emailed|messaged|received|got|text|sms|e-?mail|app|phone)\b"
# The noun comes first in these, so the word before it does not name it: "votre code secret".
_ROMANCE_CODE = r"""c[oó]d(?:e|igo|ice)
    \ (?:pin|otp|secret\w?|segreto|confiden[tc]i[ae]l|d[ei]\ (?:v[eé]rifica\w*|acces+o)|d'accès)"""
_ROMANCE_CVV = r"c[oó]di(?:go|ce)\ d[ei]\ (?:seguridad|segurança|sicurezza)|code\ de\ sécurité"
# By itself "tan" is a colour, a surname and a Spanish adverb.
_TAN = r"""(?:(?:die|der|m?eine|ihre)\ |m|(?:sms|push|photo|chip)-?)tan(?:-?nummer)?
    |tan(?:-?nummer|(?=\ (?:ist|lautet)\b))"""
# At one place the first kind that fits wins, so "card number" is never just "<word> number".
_SPACED = {
    Kind.CVV: rf"""(?:cv[vcn]2?|csc|card\ (?:verification|security)(?:\ value)?){_NUMBER}
        |security\ (?:code|number|digits)|cryptogramme|\w{{0,6}}prüf(?:nummer|ziffer)
        |(?:(?:last\ )?(?:three|3|four|4)[ -])?(?:digits?|numbers?|code)(?:\ \w{{1,12}}){{0,3}}?
            \ (?:back|reverse|signature)(?<!\bme\ back)(?<!\bit\ back)
        |back\ of\ (?:the|your|my)\ card|(?<!first\ )(?<!next\ )(?:three|3)[ -]digits?{_NUMBER}
        |{_ROMANCE_CVV}|sicherheitscode|beveiligingscode""",
    Kind.CODE: rf"""(?:[mt]?pin|t?otp|2fa|mfa|puk|pass\ ?code|authenticator){_NUMBER}
        |(?:door|gate|alarm|access|entry|lock(?:box)?|unlock|safe|secret|verification|log-?in|sms
            |sign-in|auth(?:entication)?|activation|recovery|backup|reset|one[ -]time|two[ -]factor
            |(?:[468]|four|six|eight)[ -]digit)\ (?:pass\ ?)?code
        |one[ -]time\ password|personal\ identification\ number
        |code(?=(?:\ [\w']{{1,12}}){{0,4}}?\ {_SENT})
        |(?:sent|texted)(?:\ you|\ me)?\ (?:a|the)\ code
        |pin-?[ck]od\w*|geheim(?:zahl|nummer)|(?:bestätigungs|einmal|sms-|verificatie)code
        |{_ROMANCE_CODE}|{_TAN}
        |пин(?:-?код\w*)?|код\w{{0,2}}\ (?:из\ (?:смс|sms)|подтверждения)""",
    Kind.SSN: _SSN + _NUMBER,
    Kind.PASSWORD: r"""pass\ ?(?:word|phrase)|(?:memorable|secret)\ word|(?:pass|kenn)wort
        |wachtwoord|contraseña|clave|senha|mot\ de\ passe|hasło|şifre\w*|парол\w+""",
    Kind.CARD: rf"""{_CARD}(?:\ card)?(?:\ account)?{_NUMBER}
        |long\ number|(?:sixteen|16)[ -]digits?{_NUMBER}
        |\w{{0,10}}(?:karten|kaart|card)nummer|kreditkarte""",
    Kind.IDENTIFIER: rf"""(?:library|loyalty|member(?:ship)?|rewards?|sim|id|insurance)
            \ card{_NUMBER}
        |(?!{_VAGUE}\ )[^\W\d]{{2,20}}+\ (?!(?:{_ROMANCE_CODE}|{_ROMANCE_CVV})\b)
            (?:numbers?|num|no(?=\.?\ ?(?:is|$|[:\#?]))|id|code|\#)
        |tracking|reference|ref|serial|imei|id|sku|{"|".join(THINGS)}
        |[^\W\d]{{3,24}}(?:nummer|numret)
        |(?:n[uú]m[eé]ro|numer|номер|c[oó]di(?:go|ce)|code(?=\ d))\ (?:(?:d[eiuoa]l?|la|s[ue]a?
            |votre|m[ia]|mon|вашей|вашего)\ |d')*+
            (?!{_CARD}|{_SSN}|es\b|est\b|pin)[^\W\d]{{3,20}}+""",
    Kind.QUANTITY: r"""how\ (?:much|many|old|long|far)|when(?=\ (?:did|do|does|was|is|will)\b)
        |(?:what|which)\ number(?=\ (?:should|can|shall)\b)|which\ (?:\w{1,10}\ )?card
        |(?:last|final)\ (?:four|4)|end(?:ing|s)|expir\w+|(?:tele)?phone|mobile|cell|extension
        |zip|postcode|address|room|flight|year|date|birth\w*|born|amount|balance|total|limit|price
        |fee|cost|transfer|withdraw|deposit|(?:user)?name
        |postleitzahl|betrag|tel[eé](?:fon[oe]?|phone)|montant|importe|monto|valor|сумм\w|телефон\w?""",
}
_UNSPACED = {
    Kind.CVV: "セキュリティー?コード|安全码|보안\\ ?코드",
    Kind.CODE: """暗証番号|[認確][証認]コード|验证码|驗證碼|인증\\ ?번호|ओटीपी|पिन|الرقم\\ السري
        |رمز\\ التحقق""",
    Kind.PASSWORD: "パスワード|密[码碼]|비밀\\ ?번호|पासवर्ड|كلمة\\ (?:المرور|السر)",
    Kind.CARD: "カード(?:の?番号)?|卡[号號]|카드\\ ?번호|कार्ड|بطاق[ةت]",
    Kind.IDENTIFIER: "番号|[号號]|번호",
    Kind.QUANTITY: "金[額额]|いくら",
}
_UNSPACED_NUMBER = r"(?:\ ?(?:コード|番号|[码碼]|번호))?"
_LETTER = "[a-zß-ӿ]"
_BETWEEN_ALTERNATIVES = r"\b(?:and|or|und|oder|y|o|et|ou)\b"
_NEW_CLAUSE = r"[,;:、，](?!\ ?(?:not|so|to|for|because|which|it|that|the)\b)"
_JUST_A_PLACE = r"\b(?:to|on|from|at|check)\ (?:your|my)\ $"
_MAP_PIN = r"\b(?:drop|plac|put|mov)\w*\ (?:a|the|my)\ $"


_NAME = "|".join(
    f"(?P<{kind.name}>(?<!{_LETTER})(?:{spaced})(?!{_LETTER}){_UNSPACED_NUMBER}"
    f"|{_UNSPACED.get(kind, '(?!)')})"
    for kind, spaced in _SPACED.items()
)


def kind_of(name: re.Match[str]) -> Kind:
    return Kind[str(name.lastgroup)]


def names_in(piece: str) -> list[re.Match[str]]:
    def is_a_name(name: re.Match[str]) -> bool:
        before = piece[max(0, name.start() - 20) : name.start()]
        if name[0] == "pin":
            return not compiled(_MAP_PIN).search(before)
        return kind_of(name) is not Kind.QUANTITY or not compiled(_JUST_A_PLACE).search(before)

    return list(filter(is_a_name, compiled(_NAME).finditer(piece)))


def subject(names: list[re.Match[str]]) -> Kind | None:
    """Which of a sentence's names it is about: "the PIN for my card", "the card's expiry"."""
    if not names:
        return None
    kind = kind_of(names[0])
    for earlier, later in pairwise(names):
        between = later.string[earlier.end() : later.start()]
        words = words_of(between)
        # The last word of a compound is its head: "telephone banking PIN".
        in_compound = kind_of(later).is_secret and len(words) == 1 and words[0] not in ORDINARY
        if between.strip() in ("", "'s", "-", "の", "的") or in_compound:
            takes_over = not earlier[0].startswith(("how", "last", "final"))
        elif compiled(_BETWEEN_ALTERNATIVES).search(between) and len(words) < 4:
            takes_over = not kind.is_secret or (kind is Kind.CARD and kind_of(later).is_secret)
        elif earlier[0].startswith(("how", "when", "what")):
            takes_over = False
        else:
            has_a_verb = not (REQUESTS.isdisjoint(words) and COPULAS.isdisjoint(words))
            takes_over = has_a_verb or bool(compiled(_NEW_CLAUSE).search(between))
        if takes_over:
            kind = kind_of(later)
    return kind
