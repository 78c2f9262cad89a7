"""The small words around a secret in talk. English is covered best."""

from voice_context._base.masking.digit_runs import HESITATION, compiled


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


COPULAS = _set("""is was be are 's ist lautet war es era sería est é è är er adalah это
    是 为 は 는 은 ह هو""")
# Words that can stand around a value and say nothing about it.
PADDING = COPULAS | _set("""it that this here there i 'm 'll 've 'd you me my the a so well like
    oh ok okay yes yeah yep yup sure right alright fine no nope not sorry wait actually just please
    thanks thank think believe guess see let hang hold sec second moment maybe probably should would
    must might now still again and then but of course mean meant said say says heard have got make
    try use read reads back entered pressed typed keyed dtmf keypad input digits digit user caller
    number code pound hash star correct confirm huh mhm go ahead rest next last followed by
    absolutely certainly definitely surely obviously honestly unfortunately really
    ja nein also die der das bitte sí si claro el pues bueno oui non c le alors sim não o certo
    да нет です はい ええと えっと 嗯 네 입니다""")
REQUESTS = _set("""what whats enter type key say tell give read provide need require confirm state
    spell choose pick repeat input share please bitte nennen geben brauche benötige wie cuál dígame
    necesito indique ingrese introduzca favor quel quelle veuillez faut besoin qual informe digite
    preciso wat podać назовите введите скажите продиктуйте""")
# After these a number is a time, a place or an amount.
PREPOSITIONS = _set("""in on at since until till before after about around for of from to by than
    pay paid send sent owe call dial press seit im desde en depuis""")
# A reply that holds one of these is a sentence, and no password.
ORDINARY = (PADDING | REQUESTS | PREPOSITIONS) | _set("""an we he she they your our his her them
    do does did don didn doesn isn can cannot could won will has had haven 't 're why how who when
    where which with without or if never none nothing one same idea know remember forgot forgotten
    forget lost reset change changed skip cancel stop help agent operator human representative
    hello hi hey bye goodbye pardon unknown unsure dunno nah done ready good great cool perfect
    wrong incorrect expired locked minute checking looking later mind nevermind
    private secret confidential somewhere down my password passphrase
    seriously hardly way chance rather prefer refuse refused decline declined denied negative
    personal uncomfortable inappropriate unsafe suspicious scam sounds seems whatever excuse
    niemals keinen kein nunca jamás ni que jamais hors nee nooit никогда
    ich nicht keine vergessen danke lo sé gracias olvidé je pas merci oublié esqueci не забыл""")

PAYING = r"\b(?:pay|paid|charg|use\b)"
# The same value is still being given: once more, corrected, read back or in parts.
SAME_VALUE = r"""\b(?:again|once\ more|one\ more\ time|repeat|re-?enter|retry|sorry|meant?|actually
    |wait|rather|correction|wrong|incorrect|invalid|match|didn't|'s\ not|try|heard|said|first
    |correct|right\?|no(?=[,\ ]*(?:$|\d|it\b|no\b|\[))
    |go\ (?:on|ahead)|carry\ on|keep\ going|continue|next|rest|at\ a\ time|digit\ by\ digit
    |remaining|ready|what\ (?:is|was|does)\ (?:it|that)|what's\ that
    |(?:read|enter|type|say|tell|give|key|confirm|spell|have|get|got|see|need)
        \ (?:me\ )?(?:it|that|them)
    |the\ (?:\w{1,8}\ )?(?:code|digits|number)|read(?:ing)?\ back
    |nein|nochmal|erneut|falsch|richtig|weiter|lautet\ (?:er|sie|es)|perdón|otra\ vez|de\ nuevo
    |correcto|siga|pardon|encore|continuez|desculpe|novamente|нет|верно|ещё\ раз)(?!\w)
    |もう一度|再说|不对|ですね"""


def words_of(piece: str) -> list[str]:
    """Of lower-case text, without hesitations. "It's" is two words."""
    words = compiled(r"(?<=\w)'(?:s|t|m|d|ll|ve|re)\b|[^\W\d_]+").findall(piece)
    return [word for word in words if not compiled(HESITATION).fullmatch(word)]


def content_words(piece: str) -> list[str]:
    return [word for word in words_of(piece) if word not in PADDING]


def plain(text: str) -> str:
    return text.lower().replace("’", "'")
