"""Masks credentials by their shape or by the name beside them.

Nothing is masked just for looking random, so commit hashes and ids stay readable. Every pattern
starts at a literal and is bounded or possessive, so the time is linear in the text.
"""

import re

MASK = "[masked]"

_SHAPES = re.compile(
    r"""
    -----BEGIN[A-Z\ ]{0,30}PRIVATE\ KEY[A-Z\ ]{0,10}-----
        (?:[^-]|-(?!----))*+(?:-----END[A-Z\ ]{0,50}-----)?
    | (?<![A-Za-z0-9_-])(?:
        sk-(?:proj|ant|svcacct|admin|or|live|test)-[\w-]{16,}+
      | (?:sk|xai)-(?=[\w-]{0,80}?[A-Za-z0-9]{16})[\w-]{16,}+
      | [sr]k_(?:live|test)_\w{10,}+
      | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec|ek|sk)_(?=\w{0,40}?[A-Za-z0-9]{16})\w{20,}+
      | (?:glpat|xox[abeprs]|xapp|GOCSPX)-[\w-]{10,}+
      | hooks\.slack\.com/services/[\w/]{20,}+
      | pypi-AgE[\w-]{20,}+
      | AIza[\w-]{30,}+
      | ya29\.[\w.-]{20,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+
      | A[KS]IA[A-Z0-9]{16}\b
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
    )
    """,
    re.VERBOSE | re.ASCII,
)
_NAME = r"""(?:(?:api|access|secret|private|account)[ _-]?key|(?-i:_KEY)
    |secret|token|pass(?:word|wd|phrase))"""
_FLAGS = re.VERBOSE | re.IGNORECASE
_SECRET_NAME = re.compile(_NAME + "$", _FLAGS)
# In each of these, group 1 stays and the rest of the match goes.
_QUOTED = re.compile(
    rf"""({_NAME}["'*`]{{0,2}}[ \t]{{0,4}}[:=]\*{{0,2}}[ \t]{{0,4}}(["'`]))
    (?!\$)(?:(?!\2)[^\n]){{4,500}}+(?=\2)""",
    _FLAGS,
)
_IN_QUERY = re.compile(rf"([?&]\w{{0,30}}?{_NAME}=)[^\s&\"']{{4,}}+", _FLAGS)
_BARE = re.compile(
    rf"""({_NAME}(?:
          =(?![\w.]{{0,40}}{_NAME}\b|[\w.]{{1,40}}[(\[])(?=[^\s"']{{4}})  # NAME=value
        | (?:\*{{0,2}}[ \t]{{0,4}}[:=]\*{{0,2}}|[ ]is:?)[ \t]{{0,4}}["']?
          (?=[^\s"']{{0,64}}?\d)(?=[^\s"']{{6}})(?!\d{{1,4}}-[a-z]{{3,}}\b(?!-))
    )|--(?:[a-z]{{1,20}}-)?{_NAME}[ ](?=[^\s"'-]{{4}})(?=[^\s"']{{0,64}}?\d))
    (?!["']?\[masked\]|\$\{{?[A-Z_]{{3}})[^\s"']++""",
    _FLAGS,
)
_AUTHORIZATION = re.compile(
    r"(\bBearer |Authorization: (?:Basic|Token) )(?=[\w.~+/=-]{0,64}?[\d=_])[\w.~+/=-]{12,}+",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@?#]{0,100}+:)(?!\d+[?#])[^\s/]{1,200}(?=@)")


def mask(text: str) -> str:
    text = _SHAPES.sub(MASK, text)
    for pattern in (_AUTHORIZATION, _URL_PASSWORD, _QUOTED, _IN_QUERY, _BARE):
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def names_a_secret(key: str) -> bool:
    """Whether the value under this JSON key is a credential, whatever it looks like."""
    return _SECRET_NAME.search(key) is not None
