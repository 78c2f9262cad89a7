// The first column: the pending action, drafts, results and summaries.

import { age, staleMark } from "./ages.js";
import { $, asText, button, el, setText, sync } from "./dom.js";
import { call } from "./link.js";
import { flash } from "./notices.js";
import { openRecord } from "./reader.js";
import { itemRow, row, summaryLines, titleOf } from "./records.js";

const LONG_ACTION_CHARS = 120;

export function showItems(state) {
  const newestFirst = (type) => state.items.filter((item) => item.type === type).reverse();
  sync($("action"), newestFirst("action"), (action) => actionCard(action, state.may_write));
  sync($("drafts"), newestFirst("draft"), (item) => itemRow(item, openRecord));
  sync($("results"), newestFirst("result"), (item) => itemRow(item, openRecord));
  setText($("outside"), state.outside && `Search also finds ${state.outside}, older or finished.`);
  $("earlier").hidden = !state.summaries.length;
  sync($("summaries"), [...state.summaries].reverse(), (summary) =>
    row(() => openRecord(summary), ...summaryLines(summary)));
}

function actionCard(action, mayWrite) {
  const where = asText(action.fields.where);
  // The second click of a double click could land on the action that took this one's place.
  const ending = (outcome) => (click) => click.detail < 2 && end(action, outcome);
  // Never clamped: it is read in full before it is acted on. A long one is set smaller instead.
  return el(
    titleOf(action).length > LONG_ACTION_CHARS ? "article.card.action.long" : "article.card.action",
    el("div.line", el("span.kind", asText(action.fields.kind) || "action"), staleMark(action.ts), age(action.ts)),
    el("h3", titleOf(action)),
    where && el("p.hint", `Where: ${where}`),
    mayWrite && el(
      "div.buttons",
      button("button.primary.writes", ending("done"), "Mark done"),
      button("button.writes", ending("cancelled"), "Cancel it"),
    ),
  );
}

async function end({ id }, outcome) {
  try {
    const ended = await call("clear_pending", { outcome, id, source: "page" });
    if (!ended) flash("That action was no longer pending, so nothing changed.");
  } catch (error) {
    flash(error.message);
  }
}
