"""Everyday words that can stand for each other, one group to a line."""

from collections import defaultdict

from voice_context._recall.references import english
from voice_context._recall.references.words import stem

_GROUPS = """
price cost charge fee rate quote estimate expensive cheap
pay payment bill invoice owe unpaid
money budget funding finance spend expense cash
earn income revenue earnings profit sales takings
salary pay wage raise payroll
refund reimbursement compensation repay
discount deal offer sale promotion coupon voucher
buy purchase order shopping
rent lease tenancy
loan mortgage borrow
customer client buyer subscriber user
supplier vendor wholesaler
competitor rival competition
staff employee team worker colleague crew
boss manager supervisor
hire recruit candidate applicant vacancy
resume cv
quit resign resignation
meeting call appointment standup
book reserve reservation
cancel terminate unsubscribe
delay postpone reschedule late extension
deadline due expire
apology apologize sorry
thanks gratitude appreciation
complaint complain dispute appeal
praise compliment congratulate
reject decline refuse
remind reminder chase nudge followup
welcome onboarding intro introduction
feedback review rating survey
rule policy regulation guideline
lawyer attorney solicitor legal
court judge tribunal
doctor dr gp physician clinic
medicine medication prescription pill drug
dentist dental teeth tooth
sick ill illness
exercise workout training fitness gym
holiday vacation trip travel
flight plane airline fly
hotel accommodation guesthouse hostel lodging stay
car vehicle auto
bus coach
train rail railway
bike bicycle cycling
truck lorry van haulage
shipping delivery courier postage shipment parcel
weather forecast rain temperature
house home flat apartment property
garden yard lawn
sofa couch settee
fridge refrigerator freezer
heating boiler heater radiator furnace
rubbish trash garbage waste bin recycling
electricity power energy
internet broadband wifi
phone mobile cell
computer laptop pc
food meal dinner lunch menu catering
drink beverage wine beer
shop store
child children kid
pupil student
mother mum mom
father dad
dog puppy pet
cat kitten pet
party celebration
gift present
photo picture image photograph pic
video film movie clip footage
song tune track music
concert gig performance
chart graph figure plot diagram
table spreadsheet sheet
test exam quiz
grade mark score
lesson class course
website site webpage homepage
bug error fault defect glitch issue problem
fix repair mend patch resolve
broken failing crash
outage downtime incident
slow latency performance speed fast
deploy release launch ship rollout publish
upgrade update bump migrate
remove delete drop purge cleanup
login signin authentication auth password
security vulnerability vulnerable
library dependency package
database db
backup snapshot
storage disk space
settings config configuration
docs documentation readme
alert alarm warning notification
audit scan inspection
compare comparison versus
translate translation
increase rise grow higher
decrease reduce fall lower
short brief concise
long lengthy detailed
formal serious professional
casual informal playful funny friendly lighthearted
polite gentle soft
firm stern blunt harsh
easy simple basic beginner
hard difficult tough advanced
duplicate twice double repeated
unhappy angry upset annoyed complaint
noise loud noisy volume
leak drip flood damp
clean tidy mess dust dirt
stock inventory supplies
donor donation supporter fundraising charity
sponsor backer funder grant
guest attendee visitor participant
audience listener viewer reader follower
venue hall location room
flower florist bouquet
plumber plumbing pipe drain tap
builder contractor construction renovation
vet veterinarian animal
tax vat duty
insurance premium cover
bank account savings
permit licence license permission consent
baby parental maternity paternity newborn
wedding marriage bride groom
neighbour neighbor
landlord letting tenant
teacher tutor instructor
reference referee recommendation
citation bibliography
goal target objective
risk hazard danger safety
rota roster shift
advert marketing campaign
logo brand branding
biography bio profile
transcript transcription subtitles
available free vacant
start begin kickoff
move relocate removal
accessible accessibility disabled
clothes clothing shirt uniform
"""


def _related(groups: list[list[str]]) -> dict[str, set[str]]:
    related: dict[str, set[str]] = defaultdict(set)
    for group in groups:
        for word in group:
            related[stem(word)].update(map(stem, group))
    return dict(related)


SYNONYMS = _related([line.split() for line in _GROUPS.splitlines()] + english.SORTS)
