// One box for two questions: which item does this phrase mean, and where do its words occur?

import { age, dayAndTime } from "./ages.js";
import { $, el, highlight, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { flash } from "./notices.js";
import { openHit } from "./reader.js";
import { dotted, itemRow, roleName, row, statusTag, typeName } from "./records.js";

const TYPING_MS = 200;
const HITS = 12;
const MOST_HITS = 999;
const VERDICTS = {
  match: "A match: the model is given the first as the one meant.",
  ambiguous: "Ambiguous: the model is given these to choose from.",
  none: "No match: anything below is only a guess.",
};
const NOTHING = { items: [], hits: [] };
const ROLES = ["user", "assistant"];

const box = $("phrase");
let timer = null;
let answered = "";
let limit = HITS;

export async function find() {
  clearTimeout(timer);
  const phrase = box.value.trim();
  try {
    const found = phrase ? await call("_page.find", { phrase, limit }) : NOTHING;
    if (phrase === box.value.trim()) show(phrase, found);
  } catch (error) {
    if (answered !== box.value.trim()) show("", NOTHING); // It would pass for this phrase's answer.
    if (isOnline()) flash(error.message);
  }
}

function show(phrase, found) {
  answered = phrase;
  $("found").hidden = found === NOTHING;
  setText($("verdict"), VERDICTS[found.status] ?? "");
  $("matches").classList.toggle("match", found.status === "match");
  sync($("matches"), found.items, (item) => itemRow(item, { typed: true }));
  sync($("hits"), found.hits, (hit) => row(
    () => openHit(hit),
    el("span.line", el("b", ROLES.includes(hit.speaker) ? roleName(hit.speaker) : hit.speaker ?? typeName(hit)), statusTag(hit), age(hit.ts)),
    el("span.excerpt", ...highlight(hit.text, hit.marks)),
    el("span.hint.clamp", dotted(dayAndTime(hit.ts), hit.session, hit.interrupted && "interrupted")),
  ));
  setText($("hit-count"), found.hits.length ? `· ${found.more ? "the best " : ""}${found.hits.length}` : "");
  $("more-hits").hidden = !found.more;
  $("more-hits").disabled = limit === MOST_HITS;
  setText($("more-hits"), limit === MOST_HITS ? `The best ${limit}. Add a word to narrow them` : "Show more");
}

box.addEventListener("input", () => {
  limit = HITS;
  clearTimeout(timer);
  timer = setTimeout(find, TYPING_MS);
});

$("more-hits").addEventListener("click", () => {
  limit = Math.min(limit * 3, MOST_HITS);
  find();
});

$("find").addEventListener("submit", (event) => {
  event.preventDefault();
  find();
});

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.ctrlKey || event.metaKey) return;
  const inSight = $("people").hidden ? box : $("name");
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    inSight.focus();
    inSight.select();
  } else if (event.key === "Escape" && inSight.value) {
    inSight.value = "";
    inSight.focus();
    inSight.form.requestSubmit();
  }
});
