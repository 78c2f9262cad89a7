// How an item, a turn and a summary look, wherever they appear.

import { age, staleMark } from "./ages.js";
import { asText, button, count, el } from "./dom.js";

const TYPES = { draft: "Draft", action: "Action", result: "Result", summary: "Summary" };
const DETAILS = { draft: ["summary", "path"], action: ["where"], result: ["task_id"] };

export const typeName = (record) => TYPES[record.type] ?? "Turn";
export const titleOf = (item) => item.title || `Untitled ${item.type}`;
export const speakerOf = (turn) => turn.speaker || (turn.role === "user" ? "You" : "Assistant");

export function statusTag({ type, status }) {
  return status && status !== "active" && type !== "result" && el("span.tag", status);
}

/** A row that opens its record. */
export function row(onOpen, ...children) {
  return el("li", button("button.row", onOpen, ...children));
}

export function itemRow(item, onOpen, { typed = false } = {}) {
  const details = DETAILS[item.type].map((name) => asText(item.fields[name])).filter(Boolean);
  return row(
    () => onOpen(item),
    el("span.line", el("b.clamp", titleOf(item)), statusTag(item), staleMark(item.ts), age(item.ts)),
    el("span.hint.clamp", [typed && typeName(item), ...details].filter(Boolean).join(" · ")),
  );
}

export function summaryLines(summary) {
  return [
    el("span.line", el("b", `Summary of ${count(summary.turns, "turn")}`), age(summary.ts)),
    el("span.hint.clamp", summary.text),
  ];
}

export function turnBubble(turn, onOpen) {
  return el(
    turn.role === "user" ? "li.turn.user" : "li.turn",
    el("div.line", el("b", speakerOf(turn)), turn.interrupted && el("span.tag", "interrupted"), age(turn.ts)),
    el("p", turn.text),
    turn.cut && button("button.link", () => onOpen(turn), "Read all"),
  );
}
