// Keeps the page in step with the sidecar. An event is only a cue to ask for the state again.

import { setClock } from "./ages.js";
import { $, setText } from "./dom.js";
import { find, findAgainSoon } from "./find.js";
import { showItems } from "./items.js";
import { call, connect, isOnline } from "./link.js";
import { flash, notify } from "./notices.js";
import { closeReader } from "./reader.js";
import { showSessions } from "./sessions.js";
import { showTimeline } from "./timeline.js";

const SHORTEST_GAP_MS = 100;
const RECHECK_MS = 5000; // A new summary, or a call whose process was killed, makes no event.
const STATUSES = {
  online: ["Connected"],
  offline: ["Offline", "The sidecar is not answering, so this may be out of date. Reconnecting…"],
  refused: ["No access", "This tab has no valid token. Open the URL that voice-context serve prints, or the url in sidecar.json."],
};
const PAUSED = "Paused. Nothing is injected and no talk is recorded. The model can still ask.";

let shown = null;
let after = null;
let isRefreshing = false;
let isBehind = false;

async function refresh() {
  isBehind = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isBehind && isOnline()) {
    isBehind = false;
    try {
      show(await call("_page.state", { after }));
    } catch (error) {
      if (isOnline()) notify("problem", error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, SHORTEST_GAP_MS));
  }
  isRefreshing = false;
}

function show(state) {
  const { timeline } = state;
  after = timeline.seq;
  if (shown && shown.timeline.generation !== timeline.generation) {
    // Something was erased, and must not linger in what was fetched before.
    closeReader();
    find();
    after = null;
    isBehind = true;
  }
  shown = state;

  const hasTimeline = timeline.entries.length || (!timeline.whole && $("timeline").children.length);
  const isEmpty = !(state.items.length || state.outside || state.sessions.length || hasTimeline);
  $("main").hidden = false;
  $("welcome").hidden = !isEmpty;
  $("board").hidden = isEmpty;
  $("read-only").hidden = state.may_write;
  $("pause").hidden = !state.may_write;
  setText($("pause"), state.paused ? "Resume" : "Pause");
  notify("paused", state.paused && PAUSED);
  notify("problem", state.problem);
  setClock(state);
  showItems(state);
  showSessions(state);
  showTimeline(timeline);
  findAgainSoon();
}

function onStatus(status) {
  const [label, notice] = STATUSES[status];
  setText($("status"), label);
  $("status").className = `status ${status}`;
  document.body.classList.toggle("cut-off", status !== "online");
  notify("link", notice);
  if (status === "online") {
    after = null; // The journal may be another one by now.
    call("subscribe").then(refresh, (error) => flash(error.message));
  }
}

$("pause").addEventListener("click", () => {
  call(shown.paused ? "resume" : "pause").catch((error) => flash(error.message));
});
setInterval(refresh, RECHECK_MS);
connect({ onStatus, onEvent: refresh });
