// One box for two questions: which item does this phrase mean, and where do its words occur?

import { age, clock } from "./ages.js";
import { $, count, el, highlight, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { flash } from "./notices.js";
import { keepSearch, onMove, place } from "./place.js";
import { dotted, itemRow, openItem, roleName, row, speakerOf, statusTag, typeName } from "./records.js";

const TYPING_MS = 200;
const HITS = 12;
const MOST_HITS = 999;
const VERDICTS = {
  match: "A match: the model is given the first as the one meant.",
  ambiguous: "Ambiguous: the model is given these to choose from.",
  none: "No match: anything below is only a guess.",
};
const NOTHING = { items: [], hits: [], summaries: [] };
const ROLES = ["user", "assistant"];

const box = $("phrase");
let timer = null;
let answered = "";
let limit = place().search?.limit ?? HITS;
box.value = place().search?.phrase ?? "";

const keep = () => keepSearch(box.value ? { phrase: box.value, limit } : undefined);

export async function find() {
  clearTimeout(timer);
  keep();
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
  setText($("verdict"), found.items.length ? VERDICTS[found.status] : "No item.");
  $("matches").classList.toggle("match", found.status === "match");
  sync($("matches"), found.items, (item) => itemRow(item, { typed: true }));
  sync($("hits"), found.hits, hitRow);
  sync($("in-summaries"), found.summaries, hitRow);
  setText($("hit-count"), found.hits.length ? `· ${found.more ? "the best " : ""}${count(found.hits.length, "hit")}` : "");
  $("more-hits").hidden = !found.more;
  $("more-hits").disabled = limit === MOST_HITS;
  setText($("more-hits"), limit === MOST_HITS ? `The best ${limit}. Add a word to narrow them` : "Show more");
}

function hitRow(hit) {
  const isNear = !hit.marks.length && hit.type !== "summary";
  const details = dotted(hit.session, hit.interrupted && "interrupted", isNear && "found by sound, meaning, speaker or date");
  return row(
    () => openItem(hit),
    el("span.line", el("b", ROLES.includes(hit.speaker) ? roleName(hit.speaker) : hit.speaker ?? typeName(hit)), hit.type === "summary" && contextTag(), statusTag(hit), age(hit.ts)),
    el("span.excerpt", ...highlight(hit.text, hit.marks)),
    el("span.hint.clamp", clock(hit.ts), details && ` · ${details}`),
    ...(hit.context ?? []).map((turn) =>
      el("span.line.beside", contextTag(turn.is_before ? "before" : "after"), el("span.hint.clamp", `${speakerOf(turn)}: ${turn.text}`))),
  );
}

const contextTag = (side) => el("span.tag", side ? `context, ${side}` : "context");

onMove(keep);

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
