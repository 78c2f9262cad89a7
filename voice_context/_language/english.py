"""Every word list. Patterns are kept as text, so that importing this costs a hook nothing."""

from voice_context._base.records import ItemType, Status


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A coding agent's closing reply.

# An idle report has one of the first, and otherwise only routine words and stop words.
NOTHING = _set("no nothing none zero 0 empty idle quiet unchanged")
ROUTINE = _set("""
    check checked checking polled poll scanned looked pass tick cycle iteration loop
    sleeping sleep waiting back now yet far last next time still else new unread pending
    urgent found needs attention report work task tasks job jobs message messages email emails
    alerts queue inbox since
""")
LOOP_NUMBERS = (
    r"(?i)\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?|\b\d{1,4} ?(?:m|mins?|minutes?|s|seconds|hours?)\b"
    r"|\b(?:pass|tick|cycle|iteration) #?\d+(?: finished| completed?)?"
)
NO_NEWS = r"[A-Z]+(?:_[A-Z]+)+|(?i:idle)\W?|(?:没有|暂无)新\w{1,4}\W?"  # The first is NO_REPLY.
LIMIT_NOTICE = (
    r"(?i)\W*(?:you(?:['’]ve| have) (?:hit|reached) your (?:\w+ ){0,2}limit"
    r"|(?:claude (?:ai )?)?usage limit reached|credit balance is too low|api error:)"
)
PLEASANTRIES = _set("""
    thanks thank thx ty you so very much a lot cheers hi hello hey there good morning night bye
    great nice cool perfect awesome job work well done
""")
OFFER_WORDS = _set("""
    anything something else more further what how is there can could i we you me do would d like
    need want to help with for today now that let know if just
""")
DEEDS = _set("wrote rewrote built rebuilt made sent found ran paid bought sold broke")

# Spoken references.

DEFINITE = _set("the that this those these our which whichever")
DETERMINERS = DEFINITE | _set("my your his her their a an any")
# After a noun, these go on to say which one is meant.
LINKS = _set(
    "to about on for with without where that which who of from regarding re in at by called named"
)
# One that starts so leaves open whether there is any such item.
WHETHER = _set("did have has any do")
OPEN_QUESTIONS = _set("anything something what")
PLACEHOLDERS = _set("one ones thing things item stuff bit piece something anything whatever")
FILLERS = _set("um umm uh uhh uhm er erm ah hm hmm mm oh please ish")

_PLAIN_WORDS = _set("""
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
    talked mention mentions mentioned not except thanks
""")
FUNCTION_WORDS = DETERMINERS | LINKS | PLACEHOLDERS | _PLAIN_WORDS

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

# Sorts of writing: "the email" alone means the newest one.
SORTS = _set("""
    email mail message letter note reply response post tweet thread blog article caption
    announcement memo text report summary writeup overview analysis list checklist plan schedule
    agenda itinerary outline proposal pitch application speech toast script slides deck
    presentation contract agreement invoice ad advert listing flyer poster guide invitation invite
    newsletter essay paper form spec
""")

# Any of these asks what is waiting on the person.
PENDING = (
    r"pending|outstanding|waiting|awaiting|queued|unfinished|todo|on my (?:plate|side|end)"
    r"|(?:left|still|next) to do|what (?:is )?(?:still )?(?:left|next)|(?:supposed|meant) to"
    r"|(?:i|we) (?:still )?(?:need|have|got) to(?= do\b|$)|needs? (?:my|me|doing)|(?:from|on) me"
    r"|(?:for|wanted|want|need|asked) me to|(?:should|must) i (?:be )?do(?:ing)?|am i holding"
)
# What people are asked to do. With nothing else said, these too mean the pending action.
ACTION_VERBS = _set(
    "paste review approve approval confirm confirmation sign signoff decide decision"
)

STATUS_WORDS: dict[str, tuple[Status, ...]] = {
    **dict.fromkeys(
        _set("cancelled canceled scrapped dropped abandoned ditched shelved"),
        ("cancelled", "closed"),
    ),
    **dict.fromkeys(_set("closed archived finished completed pasted approved"), ("closed", "done")),
    **dict.fromkeys(_set("superseded replaced"), ("superseded",)),
}

MIDDLE = 1000  # Stands for a position that depends on how many there are.
# Positions count from the oldest; negative ones from the newest.
COUNTING = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
ORDINALS = {
    **{word: position for position, word in enumerate(COUNTING)},
    **{f"{n + 1}{word[-2:]}": n for n, word in enumerate(COUNTING)},
    **dict.fromkeys(_set("oldest earliest original initial older former"), 0),
    **dict.fromkeys(_set("last latest newest recent newer current latter"), -1),
    **dict.fromkeys(_set("previous prior penultimate preceding"), -2),
    "middle": MIDDLE,
}

# What recognition writes for a letter or digit that ends a name: "draft be".
LABELS = {"a": "a", "be": "b", "bee": "b", "see": "c", "sea": "c", "dee": "d", "one": "1"}

# Search.

STOP_WORDS = _set("""
    a about after again all also am an and any anything are as at be because been before being
    between both but by can could d did didn do does doesn doing don during each either ever for
    from had has have having he her here hers herself him himself his how i if in into is isn it its
    itself just ll m many me might more most much my myself no nor not of off on once only or other
    our ours out over own re s same she should so some something such t than that the their theirs
    them themselves then there these they this those through to too under until up us ve very was
    wasn we were what when where which while who whom whose why will with would you your yours ah eh
    er erm hey hm hmm oh ok okay please uh uhm um umm well yeah
""")
# These frame a question more often than they are its topic.
FRAMING_WORDS = _set("""
    according considered describe described discuss discussed earlier get got kind kinds like likely
    mention mentioned remember remind said say says sort stuff talk talked talking tell thing things
    think told type types
""")
# The stemmer only strips endings.
_IRREGULAR = """
become,became begin,began,begun break,broke,broken bring,brought build,built buy,bought catch,caught
child,children choose,chose,chosen come,came draw,drew,drawn drink,drank,drunk drive,drove,driven
eat,ate,eaten fall,fell,fallen feed,fed feel,felt fight,fought find,found fly,flew,flown foot,feet
forget,forgot,forgotten freeze,froze,frozen get,got,gotten give,gave,given go,went,gone,goes
grow,grew,grown hear,heard hide,hid,hidden hold,held keep,kept know,knew,known lead,led learn,learnt
leave,left lend,lent lose,lost make,made man,men mean,meant meet,met pay,paid person,people
ride,rode,ridden run,ran say,said see,saw,seen seek,sought sell,sold send,sent shoot,shot show,shown
sing,sang,sung sit,sat sleep,slept speak,spoke,spoken spend,spent stand,stood steal,stole,stolen
swim,swam take,took,taken teach,taught tell,told think,thought throw,threw,thrown tooth,teeth
understand,understood wake,woke wear,wore,worn win,won woman,women write,wrote,written
"""
FORMS = {form: tuple(group.split(",")) for group in _IRREGULAR.split() for form in group.split(",")}

ONLY_ENGLISH = ("the", "and")
DECIDING = _set("decide decided decision decisions agree agreed settle settled chose conclude")
CORRECTING = _set("""
    actually instead correction changed moved rescheduled postponed delayed pushed cancel cancelled
    canceled scratch scrap drop dropped anymore meant
""")
# A question with a time and only these has no topic: "what did we decide yesterday?".
_RECAP_WORDS = _set("""
    happen happened cover covered recap summary summarise summarize speak spoke chat call
    conversation everything go went
""")
RECAPPING = DECIDING | FRAMING_WORDS | _RECAP_WORDS
LAST_CALL = (
    r"\b(?:last time|(?:last|previous) (?:call|conversation|chat|session)"
    r"|(?:we )?last (?:spoke|talked)|where (?:did )?we (?:leave|left) off)\b"
)
# Letter groups, and what a recogniser may write for them in a name. Nothing: doubled or single.
SAME_SOUNDS = [
    (r"ck|ch(?=[rl])|c(?![eihy])|k", "c k ck"),
    (r"^k(?=[rl])", "ch"),
    (r"ph|ff?|(?<=e)v(?=[ae])", "f ph v"),
    (r"(?<=.)(?:ie|ey|ee|[iy])$", "y ie i ey"),
    (r"(?<=.)[iy](?=.)", "i y"),
    (r"(?<=.)[sz]", "s z"),
    (r"(?<=...)[aeo](?=[nr])", "a e o"),
    (r"ah?$", "a ah"),
    (r"(?<=.)th?", "t th"),
    (r"oh?(?=n)", "o oh"),
    (r"ei|ai|ay|ey(?=.)", "ei ai ay ey"),
    (r"(?<=[aeiouy])([bdlmnprst])\1?", ""),
    (r"(?<=n)ne$|(?<=nn)$", "n e"),
]

# Times.

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december"
MONTHS = _MONTHS.split()
TIME_WORDS = frozenset(WEEKDAYS) | _set("""
    yesterday today tonight tomorrow ago last next recently since week weeks weekend month months
    year years
""")

# Numbers and spelling.

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 20 + 10 * n for n, word in enumerate(_TENS.split())
}
SCALES = {"billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
MULTIPLES = {"double": 2, "triple": 3}
NUMERALS = frozenset([*NUMBERS, *SCALES, *MULTIPLES])

RESPELLINGS = [
    (r"\b(that|which|who) (\w+)n['’]t\b", r"\1 \2 not"),
    (r"\bwhat['’]s\b", "what is"),
    (r"(?:\bca|\bwo)?n['’]t\b", ""),  # "Wasn't there…" excludes nothing.
    (r"['’](?:s|re|ve|ll|d|m)\b", ""),
    (r"(?<=\d),(?=\d{3})", ""),
    (r"\b(dr|mr|mrs|ms)\.", r"\1 "),
    (r"\b(e|to|write)[- ](mail|do(?= list| item)|up)\b", r"\1\2"),
]
MAY_RESPELL = r"['’]|,\d|[- ](?:mail|do|up)\b|\b(?:dr|mrs?|ms)\. "  # Most stored text needs none.

# Talk.

NAMING = (
    r"(?i)\b(?:(?:call|name|dub)\w* (?:that|this|it)"
    r"|(?:that|this|it)(?: one)?(?:.s| is) (?:the|our))\b"
)
# Told that the last call ended in "bye", models hang up; a warning does not stop them.
FAREWELL = (
    r"(?i)\b(?:(?:good\W?)?bye+|good\W?night|farewell|take care(?! (?:of|with|when|not|to)\b)"
    r"|cheerio|sign(?:ing)? off(?! on)"
    r"|(?:(?<!will )(?<!can )(?<!could )(?<!to )|(?<=\bI will )|(?<=\bwe will ))"
    r"(?:see|catch) (?:you|ya)(?= (?:later|soon|then|around|next|tomorrow|on|at|in)\b|\W*$)"
    r"|(?:talk|speak|chat)(?: to you| with you)? (?:later|soon|tomorrow)"
    r"|hang(?:ing)? up|(?:end|ending|leave|close|stop) (?:the|this|our) (?:call|session|chat)"
    r"|that(?:.s| is|.ll be| will be) (?:all|it|everything)(?= for|,|\W*$)|disconnect\W*$"
    r"|we(?:.re| are) (?:all )?done(?= here| for|\W*$)|(?:gotta|got to|have to) (?:go|run)\W*$"
    r"|have an? \w+ (?:day|one|night|evening|weekend|afternoon)|until next time"
    r"|stop listening(?! (?:to|on|for))|go (?:back )?to sleep(?= now|\W*$)"
    r"|lege? (?:jetzt |dann )?auf(?=\W*$)"
    r"|bis (?:bald|später|dann)(?=\W*$)|je raccroche|voy a colgar|vou desligar"
    r"|adi[oó]s|hasta (?:luego|mañana)|au revoir|à bientôt|tsch[üu]ss|auf wieder\w+|ciao|tchau"
    r"|arrivederci|до свидания)\b|再见|再見|拜拜|さようなら|またね|안녕히"
)
CLAUSE_END = (
    r"(?i)[,;—–，、]|: | - | and (?=(?:good\W?)?bye|see you|talk |hang up)| (?=(?:good)?bye$)"
)
COURTESY = (
    r"(?i)(?:\W|\b(?:ok|okay|all|right|alright|then|thanks?|you|so|very|much|great|a|lot"
    r"|and|please|for|now|today|later|soon)\b)*+"
)
OFF_THE_RECORD = r"(?i)\boff.the.record|\b(?:forget|erase|delete) (?:that|this|it|what I)\b"
NOISES = FILLERS | _set("whoops oops huh")
DANGLING = _set("the a an and but or so to of with if because that is um uh like we i your our")

# The summariser's cues.

# `_` joins two words, `^` is a sentence's start and `$` its end.
CONSEQUENCE, RETRACTION = ",_so", "<"  # Cues that are not words.
CHANGES_IF_BARE = _set("^_actually")  # In a sentence that names next to nothing.
CHANGES = _set("""
    < scratch_that never_mind second_thought second_thoughts changed_my changed_our of_plan of_plans
    instead_$ no_longer cancel cancelled canceled cancelling canceling called_off call_off is_off
    scrap scrapped ^_drop drop_that drop_it drop_the dropping_the ^_forget forget_that forget_it
    s_forget disregard undo revert that_back fell_through ^_switch switching_to postpone postponed
    rescheduled hold_off on_hold shelve abandon ditch ^_skip not_happening was_wrong ^_stop
    backed_out pulled_out no_wait wait_no no_sorry t_bother leave_it gone_off moved_to moves_to
    pushed_to decided_against sorry_no brought_forward
""")
CONTRASTS = _set("""
    actually instead rather not no don won isn doesn can_t now moved changed switched dropped off
    turns_out back anymore too after_all ,_so
""")
COMMITMENTS = _set("""
    decided decide decision agreed settled final chose picked go_with going_with stick_with let_s
    will we_ll we_re plan_is confirmed approved booked stays goes gets must has_to have_to needs
    should at_most budget deadline cap limit only never nobody nothing ^_no unless until under per
    each every everything before prefer rather sooner t_want we_want in_charge owns handles whether
    going_to is_going are_going is_doing is_taking are_coming staying go_to go_in went_with went_for
    landed_on voted vote accepted said_yes rule policy starts opens arrives can_wait is_fine
    are_fine except without i_told ,_so i_want d_like ^_so stay please remind ^_don ^_book ^_order
    ^_pay ^_put ^_send ^_use can_you
""")
FIGURES = frozenset([*WEEKDAYS, *MONTHS, *NUMERALS, "half", "tomorrow"]) - {"may", "one"}
SHARED = _set("the")  # Something that both sides already know of.
STORY = _set("""
    was were had went got saw took made did been ago last yesterday recently lately when since
    always sometimes maybe might
""")
SMALL_TALK = _set("""
    wow awesome amazing great cool nice lovely wonderful fantastic beautiful cute incredible glad
    happy happiness proud excited exciting thrilled grateful lucky love loved loves enjoy fun joy
    feel feels feeling felt thanks thank appreciate congrats sorry hope hey hi hello bye inspiring
    inspired inspires inspiration passion passionate journey dream dreams heart support supportive
    motivated motivation rewarding special favorite memories moments experience experiences peace
    tough really super totally definitely such sounds looks luck life lives friends community
    together world positive difference challenges important helps share sharing helping help goals
    strength courage confidence creative express connect connection learn learning growth impact
    mind self ourselves yourself beauty nature blessed powerful progress encouragement believe
    reminds means check_out t_wait keep_going keep_it relax stress
""")
EVERYDAY = _set("""
    actually anyway around away back basically bit come even going gonna good guess just know let
    little look lot make maybe mean need now one probably quite really right see still sure take two
    use want wanna way yes yep alright kay cause dunno mhm wait won wouldn couldn aren haven
""")

# For checking what a model has learned.

PROMISING = r"\b(?:I|[Ww]e)(?:.ve| have|.ll| will)\b"
SUGGESTING = (
    r"(?i)\byou (?:could|might|may want|ought|should(?! (?:receive|hear|have|get|see|be)\b))\b"
    r"|\b(?:maybe|perhaps|consider|how about|why not|suggest|recommend)\b|^try\b"
)
DAYS_AWAY = {"yesterday": -1, "today": 0, "tomorrow": 1, "day after tomorrow": 2}
DAYS_AWAY["day before yesterday"] = -2
RELATIVE_DAY = (
    r"(?P<lead>\b(?:by|for|from|of|on|until|till|since|before|to) )?\b(?P<day>(?:the )?day "
    r"(?:after tomorrow|before yesterday)|(?:^[TY]|[ty])(?:omorrow|oday|esterday))\b(?!['’])"
)
LEFT_OUT_OF_NOTES = _set("a an the is are has have user caller their his her")
