// The second column: each conversation, with the end of its transcript.

import { dayAndTime } from "./ages.js";
import { $, button, count, el, setText, sync } from "./dom.js";
import { open } from "./place.js";
import { problemList, turnBubble } from "./records.js";

export function showSessions({ sessions, totals }) {
  // A card depends only on the id, so that it outlives changes to what is in it.
  sync($("sessions"), sessions.map(({ id }) => ({ id })), card);
  sessions.forEach(({ from, live, refused, total, turns, problems }, index) => {
    const part = (selector) => $("sessions").children[index].querySelector(selector);
    setText(part("h3"), from ? `Call of ${dayAndTime(from)}` : "New call");
    part(".status").classList.toggle("online", live);
    part(".status").classList.toggle("refused", refused && !live);
    setText(part(".status"), live ? "Live" : refused ? "Refused" : "Not live");
    // The cause, if one is known, is among the problems above it.
    part(".turns").dataset.empty = live ? "No transcript yet." : "No transcript was recorded.";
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
  const whole = button("button.link.whole", () => open({ call: id }));
  const heading = el("div", el("h3"), el("span.hint", id));
  return el("article.card.session", el("div.line", heading, el("span.status"), whole), el("div.lacks"), el("div.tail", turns));
}
