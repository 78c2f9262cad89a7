// Keeps the page in step with the sidecar. An event is only a cue to ask for the state again.

import { setClock } from "./ages.js";
import { allowChanges, once } from "./changes.js";
import { notifyOf } from "./desktop.js";
import { $, setText } from "./dom.js";
import { find } from "./find.js";
import { showItems } from "./items.js";
import { call, connect, isOnline } from "./link.js";
import { refreshList } from "./lists.js";
import { flash, notify } from "./notices.js";
import { forgetPeople, showPeople } from "./people.js";
import { moved } from "./place.js";
import { refreshReader } from "./reader.js";
import { showSessions } from "./sessions.js";
import { standing } from "./standing.js";
import { showStranger } from "./stranger.js";
import { canTalk, noteAgents, offerTalk } from "./talk.js";
import { showTimeline } from "./timeline.js";
import { learnWhose, whose } from "./whose.js";

const SHORTEST_GAP_MS = 100;
const FOLLOW_MS = 500;
const RECHECK_MS = 5000; // A new summary, or a call whose process was killed, makes no event.
const STRANGER_MS = 2000;
const NO_CALL = "No call is live. Its transcript will appear here.";
const NO_OWNERS_CALL = "No call of yours is live. A call that names nobody is not shown, unless you run serve --solo.";
const PAUSED = "Paused. Nothing is injected and no talk is recorded. The model can still ask.";

let shown = null;
let after = null;
let isRefreshing = false;
let isBehind = false;
let following = null;
let showsMemory = false;
let isSubscribed = false;
let looking = null;

async function refresh() {
  if (!showsMemory) return;
  isBehind = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isBehind && isOnline()) {
    isBehind = false;
    try {
      const state = await call("_page.state", { after });
      show(state);
      await listen(state);
    } catch (error) {
      if (isOnline()) notify("problem", error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, SHORTEST_GAP_MS));
  }
  isRefreshing = false;
}

/** Watching a stranger would make a folder for them, so until there is one we only look. */
async function listen({ is_a_stranger: isStranger, from_journal: isReadable, timeline }) {
  clearTimeout(looking);
  if (isSubscribed || !isReadable) return;
  if (isStranger) {
    looking = setTimeout(refresh, STRANGER_MS);
  } else {
    await call("subscribe", { after: timeline.seq });
    isSubscribed = true;
  }
}

function show(state) {
  const { timeline } = state;
  after = timeline.seq;
  if (shown && shown.timeline.generation !== timeline.generation) {
    // Something was erased, and must not linger in what was fetched before.
    refreshReader();
    refreshList();
    find();
    after = null;
    isBehind = true;
  }
  allowChanges(state.may_write);
  if (!shown) moved(); // A reload stays where it was.
  shown = state;

  const hasTimeline = timeline.entries.length || (!timeline.whole && $("timeline").children.length);
  const isEmpty = !(state.items.length || state.totals.ever || state.agents.length || state.sessions.length || hasTimeline);
  $("main").hidden = false;
  const isBare = isEmpty && state.from_journal; // What cannot be read is not known to be empty.
  $("welcome").hidden = !isBare || Boolean(state.person);
  showStranger(isBare && Boolean(state.person));
  $("board").hidden = isEmpty;
  setText($("how-to-call"), canTalk() ? "Press Talk below, and speak or type." : "Or point your own voice app at the relay.");
  $("call-command").hidden = canTalk();
  $("sessions").dataset.empty = state.solo ? NO_CALL : NO_OWNERS_CALL;
  $("read-only").hidden = state.may_write;
  $("pause").hidden = !state.may_write || (whose.is_operator && state.is_a_stranger && !state.paused); // The name may be mistyped.
  setText($("pause"), state.paused ? "Resume" : "Pause");
  notify("paused", state.paused && PAUSED);
  notify("problem", state.problem);
  setClock(state);
  showItems(state);
  showSessions(state);
  showTimeline(state);
  noteAgents(state.agents);
  notifyOf(state.agents);
  following ??= setTimeout(follow, FOLLOW_MS);
}

/** What is open may have changed too. However much happens, this asks twice a second. */
function follow() {
  following = null;
  find();
  refreshList();
  refreshReader();
}

async function start() {
  after = null; // The journal may be another one by now.
  isSubscribed = false;
  await Promise.all([learnWhose(), offerTalk()]);
  showsMemory = Boolean(whose.person) || !whose.is_operator;
  if (showsMemory) refresh();
  else showPeople();
}

function onStatus(status, reason) {
  const { label, notice } = standing(status, reason);
  setText($("status"), label);
  $("status").className = `status ${status}`;
  document.body.classList.toggle("cut-off", status !== "online");
  notify("link", notice);
  if (status === "online") start().catch((error) => flash(error.message));
  if (status === "refused") forgetPeople();
}

$("pause").addEventListener("click", once(() => call(shown.paused ? "resume" : "pause")));
setInterval(refresh, RECHECK_MS);
connect({ onStatus, onEvent: refresh });
