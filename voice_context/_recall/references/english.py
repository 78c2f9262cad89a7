"""What the resolver knows of English. Nothing here is about any one subject."""

from voice_context._records import ItemType, Status


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


DETERMINERS = _set("the that this those these my our your his her their a an any which")
# After a noun, these go on to say which one is meant.
LINKS = _set(
    "to about on for with without where that which who of from regarding re in at by called named"
)
# After these, "to" or "on" says where a thing goes, not which thing it is.
TRANSFERS = _set("""
    text send forward add attach move copy paste save upload change switch translate turn share put
    drop trim cut shorten export print jump
""")
# What follows these is new, and so describes nothing: "add *a photo* to the listing".
INSERTIONS = _set("add put insert include squeeze stick slip attach mention")
# A clause that starts so gives the circumstances: "… while I was out".
ASIDES = r"while|because|before the|(?:before|until|so|so that) (?:i|we|you)"
# A question that starts so usually asks for a fact, which is a result's to give.
QUESTIONS = _set("how did when who why is are was were has have do does")
# One that starts so leaves open whether there is any such item.
WHETHER = _set("did have has any do")
OPEN_QUESTIONS = _set("anything something what")
PLACEHOLDERS = _set("one ones thing things item stuff bit piece something anything whatever")
NEGATIONS = _set("not except excluding besides")
FILLERS = _set("um umm uh uhh uhm er erm ah hm hmm mm oh please ish")

FUNCTION_WORDS = (
    DETERMINERS
    | LINKS
    | PLACEHOLDERS
    | NEGATIONS
    | _set("""
    i me mine myself we us you yours he him she it its they them there here what when why how whose
    whom am is are was were be been being do does did doing done have has had having can cannot
    could will would shall should may might must let lets and or but if so then than as because
    while whether into onto over under up down out off back through around round again away along
    across after before between within until since no yes yeah yep nope okay ok right well like
    just very really quite rather too also even ever never still yet already only actually basically
    maybe perhaps probably exactly roughly approximately all some each every both either other
    another else much many more most less enough such same somewhere anywhere everything nothing
    someone anyone somebody anybody now currently moment earlier recently ago way kind sort kinda
    gonna wanna gotta gimme lemme hey hi hello sorry wait hang hold alright anyway
    though instead once whole about get gets got getting go goes going went gone come comes came
    coming want wanted need needs needed know think thought mean meant guess suppose supposed say
    says said saying tell telling told give gave show read reading hear see look looking bring pull
    put take make made find remind remember repeat recap happen happened happening talk talking
    talked mention mentions mentioned
""")
)

# Requests and comments that are usually about an item, not in it: they count only when they match.
INCIDENTAL = _set("""
    open close send print save share play walk run check add change edit tweak fix update rewrite
    revise shorten lengthen soften tighten polish trim cut swap move remove delete copy finish start
    continue keep use try work turn end help ask explain describe summarise summarize discuss
    prepare create prefer listen sound seem feel call grab fetch load switch return revisit skip
    good bad fine great nice ready long short longer shorter better quick quickly little lot big
    small new old loud aloud slowly sure wrong time day today detail status news outcome answer
    number people place part point line word wording tone version revision final stand happy manage
    sorted figure cost set side found wrote written write writing drafted anymore later screen
    printer clipboard inbox folder file minute sec share forward attach upload honest cool catch
""")
# These say nothing after a word that does ("the boiler business"), or when no item holds them.
VAGUE = _set("session business situation matter idea trouble problem issue story")
# With one of these, a bare "it" or "that" is the newest item.
REPEATS = _set("read say said repeat hear show open again catch was")

TYPE_NOUNS: dict[str, ItemType] = {
    **dict.fromkeys(_set("draft drafts document documents doc"), "draft"),
    **dict.fromkeys(_set("result results task tasks job finding findings lookup"), "result"),
    **dict.fromkeys(_set("action actions todo"), "action"),
}
# Verbs only hint at a type.
TYPE_VERBS: dict[str, ItemType] = {
    **dict.fromkeys(_set("write wrote written writing drafted drafting composed"), "draft"),
    **dict.fromkeys(
        _set("found find looked finished completed came told reported checked ran learned answer"),
        "result",
    ),
}

# Sorts of writing. Those on one line can stand for each other.
SORTS = [
    line.split()
    for line in """
    email mail message letter note reply response
    post tweet thread blog article caption announcement
    note memo
    text message sms
    report summary writeup overview analysis
    list checklist
    plan schedule agenda itinerary timetable outline
    proposal pitch application
    speech toast talk script
    slides deck presentation
    contract agreement
    invoice bill
    ad advert advertisement listing flyer poster
    guide instructions manual
    invitation invite
    newsletter bulletin
    essay paper
    form
    spec specification
    """.strip().splitlines()
]

UNITS = _set("second minute hour day week month year page line word paragraph copy time percent")

# Any of these asks what is waiting on the person.
PENDING = (
    r"pending|outstanding|waiting|awaiting|queued|unfinished|todo|on my plate"
    r"|(?:left|remaining|still|next) (?:for (?:me|us) )?to do|what (?:is )?(?:still )?left"
    r"|(?:supposed|meant) to|(?:i|we) (?:still )?(?:need|have|had|got) to(?= do\b| deal| $)"
    r"|needs? (?:my|me|from me|doing)|(?:wanted|want|need|needed|asked) me to|(?<!up )from me"
    r"|for me to|still (?:open|need|have to)|(?:should|must) i (?:be )?do(?:ing)?|my attention"
    r"|(?:i|we) have not (?:yet )?(?:done|dealt with|finished|got(?:ten)? (?:a?round )?to)"
    r"|my (?:input|approval|turn|decision)|in the queue|loose ends?|next step|what is next"
    r"|what do (?:i|we) (?:still )?(?:need|have) to|on hold|lined up|up for (?:review|approval)"
    r"|(?:in|on|from|off) my (?:todo |review )?(?:list|queue|tray|desk|side|end|clipboard)"
    r"|(?:on|without|sitting with) me|(?:the )?ball (?:is )?in my court"
    r"|my (?:eyes|okay|ok|sign off|signoff|signature|go ahead|say so|green light)(?! (?:to|on the))"
    r"|(?:am i|i am|i) (?:holding|blocking)(?: \w+ up| up)?|held up|the hold ?up|i owe you"
    r"|(?<=thing )(?:hanging|stuck|blocked|open)|(?<=you )(?:stuck|blocked)"
    r"|(?:(?<=thing )|(?<=this )|(?<=is it ))i (?:have |need |got |have got )to"
)
# What people are asked to do. With nothing else said, these too mean the pending action.
ACTION_VERBS = _set(
    "paste review approve approval confirm confirmation sign signoff decide decision"
)

# The first status is what the word says; a second is what it can loosely mean.
STATUS_WORDS: dict[str, tuple[Status, ...]] = {
    **dict.fromkeys(
        _set("cancelled canceled cancel scrapped scrap dropped abandoned ditched binned shelved"),
        ("cancelled", "closed"),
    ),
    **dict.fromkeys(_set("closed archived"), ("closed", "done")),
    **dict.fromkeys(_set("finished completed pasted approved confirmed"), ("done", "closed")),
    **dict.fromkeys(_set("superseded replaced"), ("superseded",)),
}
# Longer ways of saying those.
STATUS_PHRASES = {
    "cancelled": r"call(?:ed)? off|decided? (?:against|not to)|gave up on|threw (?:out|away)",
    "finished": r"already (?:did|do|done|finish)|(?:ticked|checked|crossed) off|dealt with",
    "closed": r"put away|did (?:we|i|you) close",
}

MIDDLE = 1000  # Stands for a position that depends on how many there are.
# Positions count from the oldest; negative ones from the newest.
ORDINALS = {
    word: position
    for position, words in {
        0: "first 1st oldest earliest original initial older former",
        1: "second 2nd",
        2: "third 3rd",
        3: "fourth 4th",
        4: "fifth 5th",
        5: "sixth 6th",
        6: "seventh 7th",
        7: "eighth 8th",
        8: "ninth 9th",
        9: "tenth 10th",
        MIDDLE: "middle",
        -1: "last latest newest recent newer current latter",
        -2: "previous prior penultimate preceding",
        -3: "antepenultimate",
    }.items()
    for word in words.split()
}

# What recognition writes for a letter or digit that ends a name: "draft be", "reviewer to".
LABELS = {
    "a": "a",
    "ay": "a",
    "be": "b",
    "bee": "b",
    "see": "c",
    "sea": "c",
    "dee": "d",
    "one": "1",
    "won": "1",
    "to": "2",
    "too": "2",
    "for": "4",
}
