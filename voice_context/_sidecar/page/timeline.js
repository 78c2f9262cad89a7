// The third column: what the model was told, word for word, newest first.

import { age, timeOfDay } from "./ages.js";
import { $, asText, count, el, setText, sync } from "./dom.js";

const KEPT = 100;
const UNFOLDED_LINES = 4;
const INJECTIONS = { briefing: "Briefing", update: "Update", refresh: "Refresh", block: "Context block" };
const MARKS = { paused: "Paused", resumed: "Resumed", reset: "Context reset", problem: "Problem" };

let entries = [];

export function showTimeline({ whole, entries: added }) {
  if (!whole && !added.length) return;
  const beingRead = new Set([...$("timeline").children]
    .filter((node) => node.querySelector("details[open]") || node.contains(document.activeElement))
    .map((node) => Number(node.dataset.seq)));
  entries = [...added.reverse(), ...(whole ? [] : entries)]
    .filter((entry, index) => index < KEPT || beingRead.has(entry.seq));
  sync($("timeline"), entries, (entry) => {
    const node = entry.kind in MARKS ? mark(entry) : told(entry);
    node.dataset.seq = entry.seq;
    return node;
  });
  const tokens = entries.reduce((sum, { data }) => sum + (Number(data.tokens) || 0), 0);
  setText($("spent"), tokens ? count(tokens, "token") : "");
}

function mark({ kind, ts, data }) {
  return el(`li.entry.${kind}`, el("div.line", el("b", MARKS[kind]), age(ts)), el("p.hint", asText(data.message)));
}

function told({ kind, ts, data }) {
  const isTool = kind === "tool_call";
  const title = isTool ? `Asked ${asText(data.name)}` : INJECTIONS[data.kind] ?? "Injection";
  const facts = [timeOfDay(ts), asText(data.session) || "outside any call"].join(" · ");
  const tokens = data.tokens && el("span.tag.tokens", count(data.tokens, "token"));
  return el(
    `li.entry.${kind}`,
    el("div.line", el("b", title), tokens, age(ts)),
    el("p.hint", facts),
    isTool ? toolCall(data) : injection(asText(data.text)),
  );
}

/** The first line and the last are the frame, which is the same every time. */
function injection(text) {
  const lines = text.split("\n").map((line, index, all) =>
    el(all.length > 2 && [0, all.length - 1].includes(index) ? "p.frame" : "p", line));
  const rest = lines.length > UNFOLDED_LINES + 2 ? lines.splice(UNFOLDED_LINES) : [];
  const fold = rest.length > 0 && el("details", el("summary", count(rest.length, "more line")), ...rest);
  return el("div.given", ...lines, fold);
}

function toolCall({ arguments: given, reply }) {
  return el(
    "div.given",
    Object.keys(given ?? {}).length > 0 && el("pre", JSON.stringify(given)),
    el("details", el("summary", "The reply"), el("pre", JSON.stringify(reply, null, 2))),
  );
}
