"""Masks secrets by their shape or by the name beside them. When unsure, it leaves the text.

Nothing is masked just for looking random, so commit hashes and ids stay readable. Every repeat is
bounded, or possessive and not scanned again, so the time is linear in the text. Patterns are
compiled on first use, and only for a text that holds their cue, because hooks import this module.
"""

import re
from functools import lru_cache

from voice_context._base.masking.digit_runs import HESITATION, MASK, compiled
from voice_context._base.masking.secret_numbers import mask_numbers

__all__ = ["MASK", "mask", "mask_keys", "mask_named_values", "names_a_secret"]

# A header counts only with base64 behind it, and the match ends where the base64 does.
_GAP = r"""(?:[\s"',>#]|\\{1,2}[nr]){0,40}+"""  # A line break, also escaped or in a quotation.
_BASE64 = r"(?=[\w+/]{1,30}?[A-Z0-9+])[A-Za-z0-9+/=]"
_PEM = rf"""-----BEGIN[A-Z0-9 ]{{0,30}}PRIVATE\ KEY[A-Z ]{{0,10}}-----
    (?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,80}}+){{0,3}}
    (?:{_GAP}(?:{_BASE64}{{20,}}+|(?:MI[IG]|MHc|MC4|b3Bl)[\w+/=]*+))++
    (?:(?:{_GAP}[\w+/=]{{1,80}}+){{0,2}}{_GAP}-----END[A-Z0-9 ]{{0,50}}-----
      | (?:\r?\n|\\n){_BASE64}++(?![^\n"]))?"""
_SHAPES = r"""(?a)(?<![\w-])(?=[\w.:-]{14})(?:
      sk-(?:proj|ant|svcacct|admin|or|live|test)-[\w-]{16,}+
    | (?:sk|xai)-(?=(?:[^\W_]{0,15}+[_-]){0,6}+[^\W_]{16})[\w-]{16,}+
    | [sr]k_(?:live|test)_\w{10,}+
    | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec|ek|sk|shpat|dop_v1)_(?=[^\W_]{16})\w{20,}+
    | (?:glpat|xox[abeprs]|xapp|GOCSPX)-[\w-]{10,}+
    | hooks\.slack\.com/services/[\w/]{20,}+
    | pypi-AgE[\w-]{20,}+ | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | A[KS]IA[A-Z0-9]{16}\b
    | SG\.[\w-]{16,}+\.[\w-]{16,}+ | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    | \d{6,12}:AA[\w-]{30,}+)  # The last is a Telegram bot's."""
# Places that hold nothing but a credential, by their cue. Group 1 stays and the rest goes.
_PLACES = {
    "://": r"""(://[^\s:/@?\#]{0,100}+:)
        (?!\d+[?\#]|[{<]|\*\*\*|%[(s]|\$[{A-Z]|(?i:pass|password|pwd|token)@)[^\s/]{1,200}(?=@)""",
    "/bot": r"(/bot)\d{5,12}(?::|%3A)[\w-]{20,}+",
    "/webhooks/": r"(discord(?:app)?\.com/api/(?:v\d\d?/)?webhooks/\d++/)[\w-]{16,}+",
    "bearer ": r"(?i)(\bBearer\ )(?=[\w.~+/=-]{0,64}?[\d=])[\w.~+/=-]{12,}+",
    "authorization": r"""(?i)(Authorization["']?:\ ?["']?(?:Basic|Token|Bot)\ )[\w.~+/=-]{12,}+""",
    "curl": r"""(\s(?:-[a-zA-Z]{0,4}u\ ?|--(?:proxy-)?user[ =])["']?[\w.@-]{1,80}+:)
        (?![$<{\[/]|\d{1,5}\s)[^\s"'`]{3,}+""",
    "mysql": r"""(mysql[a-z]{0,5}\ (?:\S{1,60}+\ ){0,8}?-p["']?)(?![$<\[])[^\s"'`]{4,}+""",
    "sshpass": r"""(sshpass\ -p\ ?+["']?)(?![$<\[])[^\s"'`]{4,}+""",
    "redis-cli": r"""(redis-cli\ (?:\S{1,60}+\ ){0,8}?-a\ ["']?)(?![$<\[])[^\s"'`]{4,}+""",
}

# Names are judged in snake case. Any word under a sure name is a secret; under a likely one, only
# a value that looks generated. A plain name is one of the other things called a key or a token.
_SURE = r"""(?:pass(?:word|wd|phrase|code)|_pwd|(?:db|user|admin|root|smtp|mail|ftp|redis|mysql)_?
    (?:pass|pw)|(?:api|access|secret|private|account|master|signing|encryption|license|auth)_?key
    |(?:api|access|auth|refresh|bearer|bot)_?token|[a-z]_?secret|secret_key_base|_(?:cvv|cvc|ssn)
    )(?:_(?:\d+|prod|production|staging|dev|live|test|confirmation))?$"""
_LIKELY = r"(?:secret|token|[a-z]_key|_pass|_pw)$"
_PLAIN = r"""_(?:primary|foreign|sort|partition|cache|public|publishable|idempotency|object|s3|row
    |hash|range|unique|group|routing|lookup|meta|storage|index|dict|config|context|project|issue)
    _key$|_(?:next|prev|previous|page|continuation|pagination|sync|cursor|cancel|cancellation|start
    |end|stop|first|last|eos|bos|pad|unk|sep|cls|mask|per|progress)_token$
    |_(?:first|second|last|render)_pass$|^_(?:is|has|use|show|require|old_pwd$)_"""
_VALUE = r"""(?:(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\])){3,500}+)(?P=quote)
    | ["']?(?P<bare>(?:[^\s"'`,;&\\]|[,;&](?![\w-]{1,40}+=|\s|$)){4,}+))"""
# A name, a sign and a value. The sign may also be an XML tag's end, an argument's comma or a space.
_ASSIGNED = rf"""(?<![\w-])(?=[\w-]{{3}})(?P<name>(?i:(?:api|access|secret|private)\ key\b)
    | (?=[\w-]{{0,60}}?(?i:pass|pw|secret|token|[\w-]key|cv[vc]|ssn))[\w-]++)
    (?P<sign>(?:\\?["'`]\]?|\*\*)?[ \t]{{0,40}}+(?::\ ?(?:str|string)\ ?=|=>|:=|=(?!=)|:(?!:))
        (?:\*\*(?=\s))?[ \t]{{0,40}}+ | >(?=[^\s<]{{4,200}}+</) | ["'],\ ?(?=["'][^\s"']++["']\))
        | \ (?![-=:])(?=["']|[^\s\d]{{0,20}}+\d)){_VALUE}"""
_SAID = rf"""(?i)\b(?=[pastl])
    (?P<name>pass(?:word|phrase)|(?:api|access|secret|license)\ key|token|secret)
    (?:\ (?:for|to|of|on)(?:\ [\w.'@-]{{1,30}}+){{1,4}}?)?
    (?P<sign>(?:\ is|\ was|'s)(?:\ now|\ still)?[:,]?\ (?:{HESITATION}[,.]{{0,3}}\ ){{0,3}}+
        |:\ |\ to\ ){_VALUE}"""
# Values that stand for a secret: variables, templates, placeholders, paths and expressions.
_STAND_IN = r"""(?i)\$(?:[{(]|[a-z_]+$|[\d.,]+$)|[{<\[(]
    |%[(sd]\W|%\(|\#\{|[~.]{0,2}/[a-z._]+/|https?:
    |your[ _-]|my[ _-]\D*+$|[^.…*x\[]{0,20}+(?:\.\.\.|…|\*\*\*|xxxx|\[masked)"""
_CODE = r"""[*&@!]?(?:[A-Za-z_][\w.]*+(?:[(\[](?:$|[\w*(\[.,:-]*(?:[)\]]|$))|->|::)
    |[A-Za-z]++\d{0,3}+(?:[._]++[A-Za-z]++\d{0,3}+)++$|_\w*$)"""
_NOT_LITERAL = f"{_STAND_IN}|{_CODE}"
_ORDINARY = r"""(?i)(?:none|null|nil|true|false|undefined|string\??|bytes|bool|boolean|text|str
    |object|empty|blank|unknown|optional|invalid|incorrect|wrong|weak|strong|same|reset|done|default
    |value|number|example|dummy|placeholder|x+|\w+(?:[^e]ed|ing))$
    |.*(?:\b|_)(?:password|passwd|pass|pwd|secret|token|key)s?\b"""
# Words with digits that are not generated: 10,000, ERC-20, 24-hour, base64-encoded.
_TERM = r"""(?:\d(?:[.,:/-]?\d)*+[a-zA-Z%+]{0,2}|[A-Z]{2,5}-?\d{1,4}
    |(?i:base|sha|utf|oauth|u?int|float)\d+|[A-Za-z]+)(?:[-/](?:[A-Za-z]+|\d{1,4}))*$"""


@lru_cache(maxsize=1024)
def _rank(name: str) -> int:
    """2 for a name that surely holds a secret, 1 for one that may, otherwise 0."""
    snake = "_" + compiled(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+").sub("_", name).strip("_").lower()
    if compiled(_PLAIN).search(snake):
        return 0
    return 2 if compiled(_SURE).search(snake) else int(bool(compiled(_LIKELY).search(snake)))


def _looks_generated(value: str) -> bool:
    if " " in value or len(value) < 6:
        return False
    if value.isalpha():
        return len(value) >= 16 and len(compiled("[a-z][A-Z]").findall(value)) * 5 > len(value)
    return bool(compiled(r"[0-9]").search(value)) and not compiled(_TERM).match(value)


def _is_secret(match: re.Match[str], value: str, rank: int) -> bool:
    name, sign, quoted = match["name"], match["sign"], bool(match["quoted"])
    if value.endswith(("Key", "Token", "Secret", "Types")) and not (quoted or name.isupper()):
        return False  # A class.
    if not value.isalnum() and compiled(_STAND_IN if quoted else _NOT_LITERAL).match(value):
        return False
    if sign == " " and rank == 1 and not name.startswith("-"):
        return False
    if _looks_generated(value):
        return rank == 2 or len(value) >= 8
    if "pass" in name.lower() and compiled(r"[A-Za-z-]{4,}+\d{2,}+$").match(value):  # summer-2024
        return rank == 2
    if rank == 1:
        shell = sign == "=" and name.isupper() and not name.endswith("KEY")
        if not shell and match.string[match.start() - 1 : match.start()] not in ("?", "&"):
            return False
    if value.isdigit():
        return True
    if sign == "=" and name.isupper() and not quoted:
        return value.lower() not in ("none", "null", "true", "false", name.lower())
    if compiled(_ORDINARY).match(value) or not compiled(r"\w").match(value) or "," in sign:
        return False
    if quoted:
        return " " not in value or ("pass" in name.lower() and value.count(" ") < 8)
    # A bare word is a secret where it ends a setting, and not in a sentence, arguments or a type.
    if not compiled("[:=]").search(sign) or compiled(r"[A-Za-z][a-z]+[A-Z][A-Za-z]+$").match(value):
        return False
    if sign == "=":
        return not compiled("[,)]").match(match.string, match.start("bare") + len(value))
    if "=" in sign and match.string[match.start() - 1 : match.start()] in (" ", "."):
        return False
    return bool(compiled(r"[ \t]*+(?:[\r\n\#,;`]|$)").match(match.string, match.end()))


def _mask_value(match: re.Match[str]) -> str:
    if not (rank := _rank(match["name"][-80:])):
        return match[0]
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    if group == "bare":
        value = value.partition("</")[0].rstrip(".,:?)]}")
    if len(value) < 3 or not _is_secret(match, value[:200], rank):
        return match[0]
    start = match.start(group) - match.start()
    return match[0][:start] + MASK + match[0][start + len(value) :]


def mask_keys(text: str) -> str:
    """Credentials that are known by their shape or their place."""
    lower = text.lower()
    if "private key" in lower:
        text = compiled(_PEM).sub(MASK, text)
    if any(cue in text for cue in ("-", "_", ".", ":AA", "AIza", "KIA", "SIA")):
        text = compiled(_SHAPES).sub(MASK, text)
    for cue, place in _PLACES.items():
        if cue in lower:
            text = compiled(place).sub(rf"\1{MASK}", text)
    return text


def mask_named_values(text: str) -> str:
    lower = text.lower()
    if any(cue in lower for cue in ("pass", "pw", "secret", "token", "key", "cvv", "cvc", "ssn")):
        text = compiled(_ASSIGNED).sub(_mask_value, text)
    if any(cue in lower for cue in ("pass", "secret", "token", "api key", "ss key", "se key")):
        text = compiled(_SAID).sub(_mask_value, text)
    return text


def mask(text: str) -> str:
    # A named value ends at a space, so it would take only the first group of a number.
    return mask_named_values(mask_numbers(mask_keys(text)))


def names_a_secret(key: str) -> bool:
    """Whether the value under this JSON key is a credential, whatever it looks like."""
    rank = _rank(key[-80:])
    return rank == 2 or (rank == 1 and (key.isupper() or key.lower().endswith(("token", "secret"))))
