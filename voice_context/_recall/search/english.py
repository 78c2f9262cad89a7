"""What search knows of English, beyond the index's stemmer."""

_STOP_WORDS = """
a about after again all also am an and any anything are as at be because been before being between
both but by can could d did didn do does doesn doing don during each either ever for from had has
have having he her here hers herself him himself his how i if in into is isn it its itself just ll
m many me might more most much my myself no nor not of off on once only or other our ours out over
own re s same she should so some something such t than that the their theirs them themselves then
there these they this those through to too under until up us ve very was wasn we were what when
where which while who whom whose why will with would you your yours
ah eh er erm hey hm hmm oh ok okay please uh uhm um umm well yeah
"""
# These frame a question more often than they are its topic.
_FRAMING_WORDS = """
according considered describe described discuss discussed earlier get got kind kinds like likely
mention mentioned remember remind said say says sort stuff talk talked talking tell thing things
think told type types
"""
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

STOP_WORDS = frozenset(_STOP_WORDS.split())
FRAMING_WORDS = frozenset(_FRAMING_WORDS.split())
FORMS = {form: tuple(group.split(",")) for group in _IRREGULAR.split() for form in group.split(",")}
