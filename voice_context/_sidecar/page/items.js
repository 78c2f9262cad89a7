// The first column: what is waiting, agents, and the newest of each list.

import { age, staleMark } from "./ages.js";
import { actionButtons } from "./changes.js";
import { $, asText, button, el, setText, sync } from "./dom.js";
import { open } from "./place.js";
import { agentRow, dotted, itemRow, kindOf, onlyInTerminal, summaryRow, titleOf } from "./records.js";

const LONG_ACTION_CHARS = 120;
const AGENTS_SHOWN = 4;

export function showItems(state) {
  const newestFirst = (type) => state.items.filter((item) => item.type === type).reverse();
  sync($("action"), [...newestFirst("action"), ...state.also_pending], actionCard);
  for (const type of ["draft", "note", "result"]) preview(`${type}s`, newestFirst(type), state.totals[type], itemRow);
  const agents = state.agents.filter((agent, index) => index < AGENTS_SHOWN || agent.state.startsWith("waiting"));
  preview("agents", agents, state.agents.length, agentRow);
  preview("summaries", state.summaries.toReversed(), state.totals.summary, summaryRow);
  for (const name of ["agents", "summaries"]) $(name).parentElement.hidden = !state[name].length;
}

function preview(name, entries, total, build) {
  sync($(name), entries, (entry) => build(entry));
  const all = $(name).parentElement.querySelector("[data-list]");
  all.hidden = !(total > entries.length);
  setText(all, `All ${total?.toLocaleString("en")}`);
}

function actionCard(action) {
  const [where, project] = ["where", "project"].map((name) => asText(action.fields[name]));
  // Never clamped: it is read in full before it is acted on. A long one is set smaller instead.
  return el(
    titleOf(action).length > LONG_ACTION_CHARS ? "article.card.action.long" : "article.card.action",
    el("div.line", el("span.kind", dotted(kindOf(action), project)), staleMark(action.ts), age(action.ts)),
    el("h3", titleOf(action)),
    onlyInTerminal(action) || (where && el("p.hint", `Where: ${where}`)),
    el("div.buttons", ...actionButtons(action), button("button.link", () => open({ id: action.id }), "Details")),
  );
}
