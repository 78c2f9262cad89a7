"""English wording that marks a sentence as worth keeping, or as small talk.

Entries are lower case and without apostrophes. `_` joins up to three words; `^` is the start of
a sentence or clause, and `$` its end.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHANGE = _words("""
    ^_actually scratch_that ^_scratch ^_strike ^_belay never_mind nevermind second_thought
    second_thoughts on_reflection changed_my_mind change_my_mind changing_my_mind
    changed_our_minds changed_his_mind changed_her_mind changed_their_minds change_of_plan
    change_of_plans change_of_heart new_plan plans_changed rethought reconsidered instead_$
    no_longer cancel cancelled canceled cancelling canceling called_off call_off calling_off
    call_it_off is_off_$ are_off_$ its_off_$ thats_off_$ off_the_table scrap scrapped scrapping
    ^_drop dropping_the drop_that drop_it ^_forget lets_forget lets_drop ^_ignore disregard undo
    revert reverted reverting ^_reverse reversed reversing take_that_back take_it_back take_back
    fell_through fallen_through correction overruled vetoed withdraw withdrawn withdrew retract
    ^_switch switching_to switch_to switching_back ^_swap postpone postponed rescheduled
    reschedule hold_off on_hold shelve shelved ^_abandon abandoning abandoned ^_ditch ditching
    ^_kill nix ^_skip not_happening isnt_happening i_was_wrong i_misspoke ^_stop ^_lets_not
    backed_out pulled_out dropped_out backing_out pulling_out no_wait ^_wait_no dont_bother
    dont_do_that thinking_again thought_better what_i_said i_said_earlier been_moved ^_dont_$
    not_yet_$ leave_it_$ hold_on_$ hang_on_$ ^_wait_$ ^_make_it gone_off thought_again wont_work
    doesnt_work bad_news slips slipped delayed pushed_back pushed_to moved_to moves_to back_on_$
    is_dead give_up_on giving_up_on decided_against second_guess any_longer we_drop you_drop
    we_forget you_forget we_skip you_stop after_all_$ brought_forward bring_forward moved_up
    returning_to going_back_on were_going_back go_back_on pull_the_plug pulled_the_plug
    not_doing_that not_doing_it not_doing_the been_changed been_pushed revised superseded
    overturned rescinded u_turn
""")
# Too common to prove a change alone, but enough beside the subject of an earlier sentence.
CONTRAST = _words("""
    actually instead rather not no dont wont cant isnt arent doesnt now moved moves moving pushed
    changed switched dropped off out back turns_out replaces replaced again raised lowered over
    stop stopped anymore any_more_$ ^_make too declined refused rejected failed expired closed
    broke broken lost cant_go down leave leaving cutting ^_change has_changed change earlier later
    turned_out returning brought forward_$ disaster mistake wrong
""")
# Seldom said in passing, so these count on top of the looser cues below.
FIRM = _words("""
    decided agreed settled settles settle_on go_with going_with went_with stick_with sticking_with
    it_is_$ plan_is confirmed approved lock_in locked_in green_light ruled_out verdict from_now_on
    going_forward up_my_mind up_our_minds opted landed_on final must no_more_than at_most deadline
    budget in_charge prefer id_rather final_decision my_decision our_decision decision_is
    ^_decision
""")
DECIDE = _words("""
    decided decide decision agreed settled settles settle_on final chose chosen picked opted
    go_with going_with went_with go_for going_for stick_with sticking_with stick_to it_is_$ wins
    lets we_will we_ll i_will i_ll were_going we_are_going were_doing were_using were_taking
    were_keeping were_not we_wont plan_is confirmed approved booked locked lock_in green_light
    go_ahead sign_off ruled_out verdict from_now_on going_forward promised committed stays goes_to
    goes_in goes_on goes_out gets will im_taking im_going_to scheduled policy rule default
    official choosing choose ended_up landed_on came_down said_yes accepted aiming_for is_staying
    are_staying is_going are_going is_doing is_taking are_coming is_coming is_called go_to go_in
    starts opens arrives will_do is_fine are_fine good_enough its_best makes_sense i_told i_said
    he_said she_said wed can_wait can_have up_my_mind up_our_minds went_for were_having
    were_getting were_putting were_moving im_using im_keeping im_not im_putting im_giving
    and_thats_it im_done the_nod signed_off voted vote up_for_it going_to_be will_be
""")
CONSTRAIN = _words("""
    must mustnt has_to have_to needs_to need_to needs should shouldnt cannot cant_go no_more_than
    at_most at_least no_later at_the_latest maximum minimum max cap capped ceiling limit budget
    deadline due tops only ^_never ^_always ^_no ^_nobody ^_nothing ^_dont ^_do_not unless until
    except without required requires mandatory allowed banned forbidden allergic make_sure under
    per each before prefer prefers preferred preference id_rather rather_than instead_of i_want
    we_want id_like ^_not please remind in_charge responsible owns handles handle handling
    takes_over taking_over assigned leads covers covering belongs goal_is sooner more_than
    less_than cant_cost can_you could_you dont_want never_want every everything_on cant_have
    negotiable off_limits as_long_as much_rather stay
""")
OPEN = _words("""
    undecided unresolved open_question still_open havent_decided not_decided not_sure_whether
    whether still_need still_dont to_be_decided tbd up_in_the waiting_on waiting_for find_out
    should_we shall_we shall_i should_i do_we are_we can_we who_will whos_going yet_$ pending
    still_havent up_for_debate
""")
# Questions in form only.
REQUEST = _words("can_you could_you can_we could_we why_dont_we how_about_we would_you_mind")
ORDER = _words("""
    add ask assign avoid book bring build buy call cap charge check count cut delete deploy do
    email file finish fix get give go hire hold invite keep leave limit make mark meet merge
    move name order pay pencil pick plan print publish push put raise remove rename renew reply
    reserve route run save schedule sell send serve set ship sign split start store switch take
    tell text track turn update use write
""")
ANSWER = _words("""
    yes yeah yep no nope sure ok okay fine agreed deal correct neither both do go please
""")
POINTER = _words("it its that thats this those these them they he she one former latter")
FILLER = _words("""
    ok okay so and but um uh er oh ooh oops ah well right alright then also hmm just now honestly
    basically
""")
# In an opening fragment, these put right what the speaker has just said.
REPAIR = _words("no nope nah sorry wait hang")
NUMBER = _words("""
    two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred
    thousand million dozen half percent third fourth fifth sixth seventh eighth ninth tenth
    eleventh twelfth fifteenth twentieth thirtieth grand dollars euros pounds
""")
DATE = _words("""
    monday tuesday wednesday thursday friday saturday sunday mondays tuesdays wednesdays
    thursdays fridays saturdays sundays january february march april june july august september
    october november december tomorrow tonight noon midnight oclock weekly monthly quarterly
    quarter weekdays spring autumn
""")
FEELING = _words("""
    wow awesome amazing great cool nice lovely wonderful fantastic beautiful gorgeous cute
    incredible glad happy happiness proud excited exciting thrilled stoked grateful thankful
    blessed lucky love loved loves loving enjoy enjoyed enjoying fun joy feel feels feeling
    feelings felt thanks thank appreciate appreciated congrats congratulations sorry hope
    hopefully hey hi hello bye goodbye haha lol inspiring inspired inspires inspiration passion
    passionate journey dream dreams heart soul support supportive encouragement motivated
    motivation motivates rewarding fulfilling special favorite favourite fave memories moments
    experience experiences peace peaceful calming relaxing relax tough really super totally
    definitely truly such so_much sounds looks seems cant_wait wait_to looking_forward good_luck
    take_care keep_it_up keep_up keep_going keep_pushing give_up let_me_know talk_soon see_you
    how_are hows you_got_this means_a reminds reminder believe difference positive strength
    together world kind_words keep_me no_matter no_problem no_worries for_you woah whoa woohoo aww
    yay blast adorable stunning heartwarming pumped impressed scared scary stressful satisfying
    enjoyable priceless sweet smile smiles cherish crazy wild interesting fam buddy vibes hoping
    check_out check_it keep_you here_for stay_safe so_pretty vibe vibrant cozy serene cheers
    coolest epic
""")
# The language of encouragement and reflection, which commits nobody to anything.
ABSTRACT = _words("""
    achieve achieving advice adventure aware awareness balance beauty belief believing bonding
    boost brave career cause causes challenge challenges challenging chase chasing comfort
    communities community compassion confidence confident connect connected connecting connection
    connections courage creating creative creativity crucial dedication determination determined
    effort emotional emotions empower empowering encourage encouraging energy essential explore
    exploring express expressing expression faith fight fighting focus focused freedom friend
    friends friendship future goals grow growing growth health helping hobby identity impact
    important improve improving inspire key learn learning meaningful memory mental mind motivate
    motivating nature opportunity opportunities optimistic others path people positivity potential
    power powerful pride progress purpose relationships resilience resilient risks safe self share
    sharing society spread spreading stress strong struggle struggles succeed success successful
    supported supporting understanding unique values worth life lives
""")
STORY = _words("""
    was had went got saw took made did met came found tried started been ago last yesterday
    recently lately when since always sometimes asked believed talked played ate helped sat
    visited watched wanted typically usually often
""")
EVERYDAY = _words("""
    a able about above absolutely across actually after again against ago agree all almost along
    already also although always am an and another any anyone anything anyway are area areas
    around as ask at away back bad be because been before being best bet better between big bit
    bond both bring brings brought btw bunch busy but by call came can cant care cause challenge
    chance change chat chatted chatting check clear close come comes coming community continue
    could couldnt couple create day days did didnt different do does doesnt doing done dont doubt
    down during each easy else em end enough especially even event events ever every everyone
    everyones everything face family far few finally find finding first folks for forward found
    friend friends from full game games gave get gets getting give given gives giving go goal
    goals goes going gone gonna good got gotta group guess had hand happen happened happening hard
    has have havent having he hear hearing help helped helpful helping helps her here heres hes
    him his hit home house how huge huh i id idea ideas if ill im important in instead into is
    isnt it its ive join joined just keep keeping keeps kept kid kids kind kinda kinds know
    knowing last lately later learn learning let lets letting like little live living ll local
    long look looking lost lot lots luck made make makes making many matter may maybe me mean
    means meet met might mind mine missed moment month months more most much must my myself need
    needed needs never new next night no nope not nothing noticed now of off often oh ok okay old
    on once one ones only opened or other others our ours ourselves out over own part people
    perfect person photo pic picture place plan plans play playing please plus pretty put putting
    quite reach ready real realize realized recent recently remember remind reminded ride right
    said same saw say see seeing seems seen self sense share shared sharing she shes should show
    showed showing shows side similar simple since small so some someone someones something
    sometimes soon speak spend spending spent spoke spot stand start started starting stay staying
    step steps still stories story stuff sure take taken takes taking talk talked talking tell
    than that thats the their them themselves then there theres these they theyre theyve thing
    things think thinking this those though thought through time times to today together ton tons
    too took top towards tried true try trying type uh um understand up us use used using usually
    very view wait wanna want wanted was wasnt watch way ways we week weekend weeks well went were
    weve what whatever whats when where which while who whole why will with without wont word
    words work worked working works worth would ya yeah year years yep yes yet you youd youll
    young younger your youre yours yourself youve yup
""")
