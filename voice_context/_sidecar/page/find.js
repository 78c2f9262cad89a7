// One box for two questions: which item does this phrase mean, and where do its words occur?

import { age } from "./ages.js";
import { $, el, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { flash } from "./notices.js";
import { openRecord } from "./reader.js";
import { itemRow, row, statusTag, typeName } from "./records.js";

const TYPING_MS = 200;
const AGAIN_MS = 1000;
const VERDICTS = {
  match: "A match: the model is given the first as the one meant.",
  ambiguous: "Ambiguous: the model is given these to choose from.",
  none: "No match: anything below is only a guess.",
};
const NOTHING = { items: [], hits: [] };
const SPEAKERS = new Map([["user", "You"], ["assistant", "Assistant"]]);

const box = $("phrase");
let timer = null;
let answered = "";

export async function find() {
  clearTimeout(timer);
  timer = null;
  const phrase = box.value.trim();
  try {
    const found = phrase ? await call("_page.find", { phrase }) : NOTHING;
    if (phrase === box.value.trim()) show(phrase, found);
  } catch (error) {
    if (answered !== box.value.trim()) show("", NOTHING); // It would pass for this phrase's answer.
    if (isOnline()) flash(error.message);
  }
}

/** The answer may have changed. However often this is called, it asks once a second. */
export function findAgainSoon() {
  if (box.value.trim()) timer ??= setTimeout(find, AGAIN_MS);
}

function show(phrase, found) {
  answered = phrase;
  $("found").hidden = found === NOTHING;
  setText($("verdict"), VERDICTS[found.status] ?? "");
  $("matches").classList.toggle("match", found.status === "match");
  sync($("matches"), found.items, (item) => itemRow(item, openRecord, { typed: true }));
  sync($("hits"), found.hits, (hit) => row(
    () => openRecord(hit),
    el("span.line", el("b", SPEAKERS.get(hit.speaker) ?? hit.speaker ?? typeName(hit)), statusTag(hit), age(hit.ts)),
    el("span.hint.clamp", hit.text),
  ));
}

box.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(find, TYPING_MS);
});

$("find").addEventListener("submit", (event) => {
  event.preventDefault();
  find();
});

document.addEventListener("keydown", (event) => {
  if ($("reader").open || event.ctrlKey || event.metaKey) return;
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.focus();
    box.select();
  } else if (event.key === "Escape" && box.value) {
    box.value = "";
    box.focus();
    find();
  }
});
