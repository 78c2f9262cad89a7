// The dialog that opens a record: an item's text, a summary's sources, a turn's surroundings.

import { age, staleMark } from "./ages.js";
import { $, asText, el } from "./dom.js";
import { call } from "./link.js";
import { flash } from "./notices.js";
import { statusTag, summaryLines, titleOf, turnBubble, typeName } from "./records.js";

export async function openRecord({ id, version }) {
  try {
    const record = await call("_page.record", { id, version });
    const isTalk = "sources" in record;
    $("reader-title").textContent = isTalk ? typeName(record) : titleOf(record);
    $("reader-body").replaceChildren(...(isTalk ? talk(record) : item(record)));
    if (!$("reader").open) $("reader").showModal();
    $("reader-body").scrollTop = 0;
  } catch (error) {
    flash(error.message);
  }
}

export function closeReader() {
  $("reader").close();
  $("reader-title").textContent = "";
  $("reader-body").replaceChildren();
}

function item(record) {
  const facts = [...Object.entries(record.fields), ["source", record.source], ["id", record.id]];
  const version = record.version > 1 ? `, version ${record.version}` : "";
  return [
    el("div.line", el("span.hint", typeName(record) + version), statusTag(record), staleMark(record.ts), age(record.ts)),
    record.text ? el("p.prose", record.text) : el("p.hint", "No further text was kept for it."),
    el("dl", ...facts
      .filter(([, value]) => asText(value) && value !== record.title)
      .flatMap(([name, value]) => [el("dt", name), el("dd", asText(value))])),
  ];
}

function talk(record) {
  const sources = record.sources.map((source) => {
    const node = source.type === "summary" ? folded(source) : turnBubble(source, openRecord);
    node.classList.toggle("sought", source.id === record.id);
    return node;
  });
  const list = el("ol.turns", ...sources);
  return record.text ? [el("p.prose", record.text), el("h3", "Made from"), list] : [list];
}

/** A summary that fetches its own sources when it is unfolded. */
function folded(summary) {
  const body = el("div");
  const details = el("details.fold", el("summary", ...summaryLines(summary)), body);
  details.addEventListener("toggle", async () => {
    if (!details.open) return;
    try {
      body.replaceChildren(...talk(await call("_page.record", { id: summary.id })));
    } catch (error) {
      body.replaceChildren(el("p.hint", error.message));
    }
  });
  return el("li", details);
}

// A click on the backdrop has the dialog itself as its target.
$("reader").addEventListener("mousedown", ({ target }) => target === $("reader") && closeReader());
