"""Final replies after tool use, model-written and model-labelled."""

import pytest

from tests import test_hook_agent

agent = test_hook_agent.agent

# The subject is the part in brackets. A reply without brackets is no result.
REPLIES = """
You're right, [I fixed the off-by-one in the pager.]
Sorry, [I deleted the staging database by mistake.]
I can confirm [the refund of $40 went through.]
[The PR is open and waiting for review: github.com]
[The build is broken because the config file is empty.]
[All 42 tests pass with no changes needed.]
No unread emails.
Inbox checked, nothing urgent.
Checked the queue at 10:05. Zero tasks.
Good catch! [The cache key was wrong, and I fixed it.]
I'll note that [the migration is done.] Nothing else.
Loop tick 14: queue drained, will poll in 5m.
Apologies for the delay — [the invoice went out to Dana.]
Thanks for waiting, [the backup is restored.]
Happy to report that [the certificate renews on Friday.]
[Sorry I overwrote your config.]
Nice find. That was subtle. [I rewrote the retry loop.]
[I bumped React to 19.] Want me to open a PR?
[Renamed the branch, and the old one is gone.]
[The worker is idle because Redis refuses connections.]
[Completed 3 tasks.] The queue is empty.
No new tasks. [Archived 12 old tickets.]
[Your flight leaves at 9:40 from gate 12.]
[No tests cover the billing module.]
[The deploy is waiting for Priya's approval.]
[Two new emails from the landlord.] Nothing else.
Yes, [port 8080 is taken by nginx.]
[There are no changes between v2 and v3 of the schema.]
[The disk is 97% full.] I'll check again in an hour.
Of course! [The meeting moved to Thursday.]
[Drained the queue.]
[No pending migrations after I applied three.]
No worries, happy to help!
Thanks, you too. Have a great weekend!
Good point. Shall I go ahead?
If you need anything else, just shout.
Morning! What are we working on today?
Polled GitHub: no new review comments.
Nothing in the inbox right now. I'll look again at noon.
Still running. Next check in 10 minutes.
0 jobs pending, going back to sleep.
All quiet, no alerts since the last pass.
Scanned the support mailbox and found nothing new.
There's nothing that needs your attention.
"""


@pytest.mark.parametrize("line", REPLIES.strip().splitlines())
def test_news_is_kept_and_noise_is_not(agent, line):
    agent.prompt("Do the next thing")
    agent.shell("make")
    agent.stop(line.replace("[", "").replace("]", ""))
    subject = line.partition("[")[2].partition("]")[0]
    assert agent.subjects == ([subject[0].upper() + subject[1:]] if subject else [])
