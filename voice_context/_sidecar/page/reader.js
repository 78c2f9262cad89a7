// The dialog that opens an item, a summary, a turn or a call, and follows changes to it.

import { age, dayAndTime, staleMark } from "./ages.js";
import { forgetCallButton, forgetTurnButton, itemButtons } from "./changes.js";
import { $, asText, button, count, el, highlight, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { pager } from "./lists.js";
import { flash } from "./notices.js";
import { amend, leave, onMove, open, place } from "./place.js";
import { dotted, marksOf, openItem, problemList, statusTag, summaryLines, titleOf, turnBubble, typeName } from "./records.js";
import { toldEntry } from "./timeline.js";

const NOTHING_TOLD = "Nothing. The relay injects only with serve --inject; without that, the model knows only what it asks for.";
const back = () => leave(1);
const PARTS = ["reader-body", "reader-buttons"];

let marks = [];
let drawnFor = null;

/** Opens a search hit, with its matching words marked. */
export function openHit(hit) {
  marks = hit.marks;
  openItem(hit);
}

/** With `afresh`, nothing that was fetched before stays, such as an unfolded summary. */
export async function refreshReader({ afresh = false } = {}) {
  const what = place().open;
  const isCurrent = () => JSON.stringify(what) === JSON.stringify(place().open);
  if (afresh) empty();
  if (!what || !isOnline()) return;
  try {
    const view = await (what.call === undefined ? recordView(what) : callView(what));
    if (isCurrent()) draw(JSON.stringify(what), view);
  } catch (error) {
    if (!isCurrent() || !isOnline()) return;
    flash(error.message);
    back();
  }
}

/** A part of a view is `[id, data, build]`, and is built again only when its data changes. */
function draw(what, { title, parts, buttons }) {
  setText($("reader-title"), title);
  $("reader-back").hidden = place().depth < 2;
  [parts, [buttons]].forEach((list, index) => {
    const builders = new Map(list.map(([id, , build]) => [id, build]));
    sync($(PARTS[index]), list.map(([id, data]) => ({ id, data })), ({ id }) => el("div.part", ...builders.get(id)()));
  });
  if (!$("reader").open) $("reader").showModal();
  if (what === drawnFor) return;
  drawnFor = what;
  $("reader-body").scrollTop = 0;
  $("reader-body").querySelector(".sought mark, .prose mark")?.scrollIntoView({ block: "center" });
}

async function recordView({ id, version, page }) {
  const record = await call("_page.record", { id, version });
  if (record.type === "turn") return turnView(record, await call("_page.listing", { name: "told", turn: id, page }));
  if (record.type === "summary") {
    const hint = () => [el("p.hint", "To forget part of this, open the turn that it came from.")];
    return { title: "Summary", parts: [["summary", record, () => summary(record)]], buttons: ["hint", null, hint] };
  }
  return {
    title: record.type === "note" ? "Note" : titleOf(record),
    parts: [["item", record, () => item(record)]],
    buttons: ["buttons", record, () => itemButtons(record, back)],
  };
}

function turnView(record, told) {
  const turn = record.sources.find(({ id }) => id === record.id);
  return {
    title: `A turn in ${record.session}`,
    parts: [
      ["turns", record, () => [sources(record)]],
      ...toldParts("What the model had been told by then", told),
    ],
    buttons: ["buttons", turn, () => [button("button", () => open({ call: record.session }), "Whole call"), forgetTurnButton(turn, back)]],
  };
}

async function callView({ call: id, page, showsTold }) {
  const turns = await call("_page.listing", { name: "turns", call: id, page: showsTold ? 1 : page });
  const told = showsTold && await call("_page.listing", { name: "told", call: id, page });
  const paging = { ...turns, entries: null };
  const transcript = [
    ["summary", turns.summary, () => (turns.summary ? [el("h3", "A model's summary"), el("p.prose", turns.summary)] : [])],
    ["heading", turns.total, () => [el("h3", turns.total ? count(turns.total, "turn") : "No transcript was recorded")]],
    ["turns", turns.entries, () => [el("ol.turns", ...turns.entries.map(turnBubble))]],
    ["pager", paging, () => [pager(turns, turnTo, ["Earlier", "Later"])]],
  ];
  const other = () => button("button", () => amend("open", { showsTold: !showsTold, page: 1 }), showsTold ? "Transcript" : "What it was told");
  return {
    title: id,
    parts: [["problems", turns.problems, () => [problemList(turns.problems)]], ...(told ? toldParts("What the model was told", told) : transcript)],
    buttons: ["buttons", [id, turns.total, showsTold], () => [other(), forgetCallButton(id, turns.total, () => leave())]],
  };
}

const turnTo = (page) => amend("open", { page });

function toldParts(heading, { entries, ...paging }) {
  const size = paging.total ? `${count(paging.tokens, "token")} in this call, newest first` : NOTHING_TOLD;
  return [
    ["heading", [heading, size], () => [el("h3", heading), el("p.hint", size)]],
    ["told", entries, () => [el("ol", ...entries.map(toldEntry))]],
    ["pager", paging, () => [pager(paging, turnTo)]],
  ];
}

function item(record) {
  const told = record.type === "note" ? ["evidence", "claim", "pinned", "until"] : [];
  const fields = Object.entries(record.fields).filter(([name]) => !told.includes(name));
  const facts = [...fields, ["written", dayAndTime(record.ts)], ["source", record.source], ["id", record.id]];
  const text = record.type === "note" ? record.title : record.text;
  const version = record.version > 1 ? `, version ${record.version}` : "";
  return [
    el("div.line", el("span.hint", dotted(typeName(record) + version, ...marksOf(record))), statusTag(record), record.type !== "note" && staleMark(record.ts), age(record.ts)),
    text ? el("p.prose", ...highlight(text, marks)) : el("p.hint", "No further text was kept for it."),
    ...(record.sources ? evidence(record) : []),
    el("dl", ...facts
      .filter(([, value]) => asText(value) && value !== record.title)
      .flatMap(([name, value]) => [el("dt", name), el("dd", asText(value))])),
    record.versions.length > 1 && versions(record),
  ];
}

function evidence({ sources, quote, ended_by: ender, fields }) {
  const bubble = (turn) => {
    const node = turnBubble(turn);
    if (turn.id !== fields.evidence.turn) return node;
    const start = turn.text.indexOf(quote);
    node.classList.add("sought");
    node.querySelector("p").replaceChildren(turn.text.slice(0, start), el("mark", quote), turn.text.slice(start + quote.length));
    return node;
  };
  return [
    ender && el("p.hint", "Ended by: ", button("button.link", () => open({ id: ender.id }), ender.text)),
    el("h3", "Learned from"),
    sources.length ? el("ol.turns", ...sources.map(bubble)) : el("p.hint", "Those words are no longer kept."),
  ];
}

function versions({ id, version: shown, versions: all }) {
  return el("div.versions", el("span.hint", "Versions"), ...all.toReversed().map(([version, ts], index) => {
    // The newest is asked for without its number, so that the dialog follows the next one.
    const node = button("button", () => amend("open", { id, version: index ? version : undefined }), index ? `${version}` : `${version}, newest`);
    node.title = dayAndTime(ts);
    node.ariaPressed = version === shown;
    node.dataset.key = version;
    return node;
  }));
}

const summary = (record) => [el("p.prose", ...highlight(record.text, marks)), el("h3", "Made from"), sources(record)];

function sources(record) {
  return el("ol.turns", ...record.sources.map((source) => {
    const node = source.type === "summary" ? folded(source) : turnBubble(source);
    if (source.id === record.id) {
      node.classList.add("sought");
      node.querySelector("p").replaceChildren(...highlight(source.text, marks));
    }
    return node;
  }));
}

/** A summary that fetches its own sources when it is unfolded. */
function folded(source) {
  const body = el("div");
  const details = el("details.fold", el("summary", ...summaryLines(source)), body);
  details.addEventListener("toggle", async () => {
    if (!details.open) return;
    try {
      body.replaceChildren(...summary(await call("_page.record", { id: source.id })));
    } catch (error) {
      body.replaceChildren(el("p.hint", error.message));
    }
  });
  return el("li", details);
}

function empty() {
  for (const id of ["reader-title", ...PARTS]) $(id).replaceChildren();
}

function close() {
  $("reader").close();
  empty();
  marks = [];
  drawnFor = null;
}

function dismiss(event) {
  event.preventDefault();
  close();
  leave();
}

onMove((now) => (now.open ? refreshReader() : close()));
$("reader-back").addEventListener("click", back);
$("reader-close").addEventListener("click", dismiss);
$("reader").addEventListener("cancel", dismiss);
// A browser may close it without asking first.
$("reader").addEventListener("close", (event) => drawnFor && !$("reader").open && dismiss(event));
// A click on the backdrop has the dialog itself as its target.
$("reader").addEventListener("mousedown", (event) => event.target === $("reader") && event.detail < 2 && dismiss(event));
