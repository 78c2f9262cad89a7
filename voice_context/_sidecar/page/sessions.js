// The second column: each conversation, with the end of its transcript.

import { $, button, count, el, setText, sync } from "./dom.js";
import { open } from "./place.js";
import { problemList, turnBubble } from "./records.js";
import { canTalk } from "./talk.js";

const NO_TRANSCRIPT = "No transcript yet. It needs transcription on, in your app or with serve --transcribe.";

export function showSessions({ sessions, totals }) {
  // A card depends only on the id, so that it outlives changes to what is in it.
  sync($("sessions"), sessions.map(({ id }) => ({ id })), card);
  sessions.forEach(({ live, total, turns, problems }, index) => {
    const part = (selector) => $("sessions").children[index].querySelector(selector);
    part(".status").classList.toggle("online", live);
    setText(part(".status"), live ? "Live" : "Not live");
    setText(part(".whole"), total > turns.length ? `All ${count(total, "turn")}` : "Whole call");
    sync(part(".lacks"), problems.length ? [problems] : [], problemList);
    sync(part(".turns"), turns, turnBubble);
  });
  $("more-calls").hidden = !(totals.live > sessions.filter(({ live }) => live).length);
  setText($("more-calls"), `All ${totals.live} live calls`);
}

function card({ id }) {
  const turns = el("ol.turns");
  turns.tabIndex = 0;
  turns.ariaLabel = `Transcript of ${id}`;
  turns.dataset.empty = canTalk() ? "Nothing has been said yet." : NO_TRANSCRIPT;
  const whole = button("button.link.whole", () => open({ call: id }));
  return el("article.card.session", el("div.line", el("h3.clamp", id), el("span.status"), whole), el("div.lacks"), el("div.tail", turns));
}
