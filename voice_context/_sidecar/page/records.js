// How an item, a turn, a summary, a call and an agent look, wherever they appear.

import { age, clock, dayAndTime, staleMark } from "./ages.js";
import { asText, button, count, el } from "./dom.js";
import { open } from "./place.js";
import { whose } from "./whose.js";

const TYPES = { draft: "Draft", action: "Action", result: "Result", note: "Note", summary: "Summary" };
const DETAILS = { draft: ["summary", "path"], action: ["where"], result: ["task_id"], note: ["topic"] };
export const PROBLEMS_A_ROW = 3;
const AGENTS = new Map([["claude", "Claude Code"], ["codex", "Codex"], ["gemini", "Gemini CLI"], ["hermes", "Hermes Agent"]]);

export const typeName = (record) => TYPES[record.type] ?? "Turn";
export const titleOf = (item) => item.title || `Untitled ${item.type}`;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const agentName = ({ agent, project }) => dotted(AGENTS.get(agent) ?? agent, project);
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const roleName = (role) => (role === "user" ? (whose.is_operator ? "Caller" : "You") : "Assistant");
export const speakerOf = (turn) => turn.speaker || roleName(turn.role);

/** A hook records an agent's question as an approval, and begins it with this word. */
const isQuestion = (action) => action.is_approval && action.title.startsWith("Answer");

/** An action's heading. The default kind says nothing. */
export function kindOf(action) {
  const kind = asText(action.fields.kind);
  return isQuestion(action) ? "question" : kind && kind !== "other" ? kind : "to do";
}

/** For what a coding agent is waiting for. */
export function onlyInTerminal(action) {
  if (!action.is_approval || action.status !== "active") return null;
  const [what, agent] = [isQuestion(action) ? "Answer" : "Approve or refuse", asText(action.fields.where) || "the agent"];
  return el("p.terminal", `${what} it in ${agent}'s terminal. This page cannot.`);
}

export function statusTag({ type, status }) {
  return status && status !== "active" && type !== "result" && el("span.tag", status);
}

/** Without its version, unless that is an old one, so that the dialog follows the next. */
export const openItem = ({ id, status, version, marks }) => open({ id, version: status === "superseded" ? version : undefined, marks });

/** A row that opens its record. */
export function row(onOpen, ...children) {
  return el("li", button("button.row", onOpen, ...children));
}

/** Where a note is from, and how long it holds. */
export function marksOf({ type, source, fields: { evidence, pinned, claim, until } }) {
  if (type !== "note") return [];
  return [
    source === "voice" && "noted by the voice model",
    source === "learned" && `learned from the ${evidence?.role === "assistant" ? "assistant's" : "person's"} words`,
    claim && "only a claim",
    pinned && "pinned",
    until && `until ${asText(until)}`,
  ];
}

export function itemRow(item, { typed = false } = {}) {
  const details = [...DETAILS[item.type], "project"].map((name) => asText(item.fields[name]));
  return row(
    () => openItem(item),
    el("span.line", el("b.clamp", titleOf(item)), statusTag(item), item.type !== "note" && staleMark(item.ts), age(item.ts)),
    el("span.hint.clamp", dotted(typed && typeName(item), ...details, ...marksOf(item))),
  );
}

export function summaryLines(summary) {
  return [
    el("span.line", el("b", `Summary of ${count(summary.turns, "turn")}`), age(summary.ts)),
    el("span.hint.clamp", dotted(summary.session ?? "Several calls", summary.text)),
  ];
}

export const summaryRow = (summary) => row(() => open({ id: summary.id }), ...summaryLines(summary));

export function callRow(call) {
  return row(
    () => open({ call: call.id }),
    el("span.line", el("b.clamp", call.summary || call.opening || "No transcript"), call.live && el("span.status.online", "Live"), age(call.ts)),
    el("span.hint.clamp", dotted(dayAndTime(call.from), count(call.turns, "turn"), call.id)),
    ...call.problems.slice(0, PROBLEMS_A_ROW).map((text) => el("span.lacking.clamp", text)),
  );
}

export function agentRow({ agent, project, state, question, options, reason, request, ts }) {
  const tone = state.startsWith("waiting") ? ".waiting" : { working: ".working", stopped: ".stopped" }[state] ?? "";
  return el(
    "li.agent",
    el("div.line", el("b", agentName({ agent, project })), age(ts)),
    el("p", el(`span.tag${tone}`, state), " ", question),
    reason && el("p.failing", sentence(reason)),
    options && el("p.hint", `Options: ${options.join(" / ")}`),
    tone === ".waiting" && el("p.hint", "It takes the answer only in its own terminal."),
    request && el("p.hint", `Asked to: ${request}`),
  );
}

export function problemList(problems) {
  return problems.length > 0 && el("div.problems", el("b", "This call has had less than full memory"), ...problems.map((text) => el("p", text)));
}

export function turnBubble(turn) {
  const show = () => open({ id: turn.id });
  const time = button("button.link.when", show, clock(turn.ts));
  time.title = "Open this turn, with what the model had been told by then";
  const text = el("p", turn.text);
  text.addEventListener("click", () => getSelection().isCollapsed && show());
  return el(
    turn.role === "user" ? "li.turn.user" : "li.turn",
    el("div.line", el("b", speakerOf(turn)), turn.interrupted && el("span.tag", "interrupted"), time),
    text,
    turn.cut && button("button.link", show, "Read all"),
  );
}
