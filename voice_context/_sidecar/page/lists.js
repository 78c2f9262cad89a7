// A whole list in place of the board, a page at a time.

import { $, button, el, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { flash } from "./notices.js";
import { amend, onMove, place, showList } from "./place.js";
import { Reading } from "./reading.js";
import { agentRow, callRow, itemRow, summaryRow } from "./records.js";
import { toldEntry } from "./timeline.js";
import { whose } from "./whose.js";

const LISTS = {
  drafts: ["Drafts", itemRow, "No draft is open."],
  notes: ["Notes", itemRow, "No notes. A note is a decision or a fact that the model is always told."],
  results: ["Results", itemRow, "No results yet."],
  actions: ["Actions", itemRow, "No action is pending."],
  calls: ["Calls", callRow, "No calls yet."],
  agents: ["Agents", agentRow, "No coding agent has reported in the last 12 hours."],
  summaries: ["Earlier talk", summaryRow, "Nothing has been summarised yet."],
  told: ["What the model was told", toldEntry, "Nothing yet."],
};

const board = new Reading($("board"));
const reading = new Reading($("list"));
board.turnTo("board");
board.settle();

/** "26–50 of 61", and the ways to another page. Nothing if there is only one. */
export function pager({ page, pages, page_size: size, total }, turnTo, [back, on] = ["Newer", "Older"]) {
  const step = (label, to) => {
    const isThere = to >= 1 && to <= pages && to !== page;
    const node = button("button", () => isThere && turnTo(to), label);
    node.ariaDisabled = !isThere; // Not `disabled`, which would drop the focus.
    node.dataset.key = label;
    return node;
  };
  const number = Object.assign(el("input"), { type: "number", min: 1, max: pages, required: true, defaultValue: page, ariaLabel: "Page number" });
  number.dataset.key = "number";
  const [first, last, all] = [(page - 1) * size + 1, Math.min(page * size, total), total].map((n) => n.toLocaleString("en"));
  const jump = el("form.hint", el("span", `${first}–${last} of ${all}`), el("label", "Page", number, `of ${pages.toLocaleString("en")}`), el("button", "Go"));
  jump.addEventListener("submit", (event) => {
    event.preventDefault();
    turnTo(number.valueAsNumber);
  });
  return pages > 1 && el("div.pager", el("div", step("First", 1), step(back, page - 1)), jump, el("div", step(on, page + 1), step("Last", pages)));
}

export async function refreshList() {
  const { list } = place();
  if (!list || !isOnline()) return;
  try {
    const keep = list.name === "told" ? [...reading.unfolded].map(Number) : undefined;
    const reply = await call("_page.listing", { ...list, keep });
    if (JSON.stringify(list) === JSON.stringify(place().list)) show(list.name, reply);
  } catch (error) {
    if (isOnline()) flash(error.message);
  }
}

function show(name, { entries, ...paging }) {
  const [, build, empty] = LISTS[name];
  const tokens = paging.tokens ? ` · ${paging.tokens.toLocaleString("en")} tokens` : "";
  setText($("list-total"), `${paging.total.toLocaleString("en")} in all${tokens}`);
  $("entries").dataset.empty = name === "agents" && !whose.person ? `${empty} voice-context init sets that up.` : empty;
  sync($("entries"), entries, (entry) => build(entry));
  sync($("pager"), paging.pages > 1 ? [paging] : [], () => pager(paging, (page) => amend("list", { page })));
  reading.settle();
}

let shownName;

onMove(({ list }, isReturn) => {
  reading.turnTo(list, isReturn);
  board.turnTo(!list && "board", true);
  document.body.classList.toggle("listing", Boolean(list));
  $("list").hidden = !list;
  for (const tab of $("tabs").children) tab.ariaCurrent = tab.dataset.list === (list?.name ?? "") ? "page" : null;
  if (list?.name !== shownName) {
    for (const id of ["entries", "pager", "list-total"]) $(id).replaceChildren();
    if (isOnline()) delete $("entries").dataset.empty;
    else $("entries").dataset.empty = "This list will appear when the page is connected again.";
  }
  shownName = list?.name;
  if (!list) return board.settle();
  setText($("list-title"), LISTS[list.name][0]);
  $("entries").className = list.name === "told" ? "" : "rows card";
  $("list").querySelector(".add-note").hidden = list.name !== "notes";
  $("ended").parentElement.hidden = !["drafts", "notes", "actions"].includes(list.name);
  $("ended").checked = Boolean(list.ended);
  refreshList();
});

$("ended").addEventListener("change", () => amend("list", { ended: $("ended").checked, page: 1 }));
document.querySelectorAll("[data-list]").forEach((node) => node.addEventListener("click", () =>
  showList(node.dataset.list ? { name: node.dataset.list } : undefined)));
