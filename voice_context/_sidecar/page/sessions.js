// The second column: each conversation, with the end of its transcript.

import { $, el, setText, sync } from "./dom.js";
import { openRecord } from "./reader.js";
import { turnBubble } from "./records.js";

export function showSessions({ sessions }) {
  // A card depends only on the id, so that it outlives changes to what is in it.
  sync($("sessions"), sessions.map(({ id }) => ({ id })), card);
  sessions.forEach((session, index) => {
    const node = $("sessions").children[index];
    node.querySelector(".status").classList.toggle("online", session.live);
    setText(node.querySelector(".status"), session.live ? "Live" : "Not live");
    sync(node.querySelector(".turns"), session.turns, (turn) => turnBubble(turn, openRecord));
  });
}

function card({ id }) {
  const turns = el("ol.turns");
  turns.tabIndex = 0;
  turns.ariaLabel = `Transcript of ${id}`;
  turns.dataset.empty = "No transcript yet. It needs transcription on, in your app or with serve --transcribe.";
  return el("article.card.session", el("div.line", el("h3.clamp", id), el("span.status")), el("div.tail", turns));
}
