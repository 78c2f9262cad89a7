// The dialog that opens an item, a summary, a turn or a call, and follows changes to it.

import { age, dayAndTime, staleMark } from "./ages.js";
import { forgetCallButton, forgetTurnButton, itemButtons } from "./changes.js";
import { $, asText, button, count, el, highlight, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { pager } from "./lists.js";
import { flash } from "./notices.js";
import { amend, CANNOT_OPEN, leave, onMove, open, place } from "./place.js";
import { Reading } from "./reading.js";
import { dotted, kindOf, marksOf, onlyInTerminal, problemList, statusTag, summaryLines, titleOf, turnBubble, typeName } from "./records.js";
import { toldEntry } from "./timeline.js";

const PARTS = ["reader-body", "reader-buttons"];

const reading = new Reading($("reader-body"), $("reader-body"));
const back = () => leave(1);
/** The words of a search hit. */
const marks = () => place().open?.marks ?? [];

export async function refreshReader() {
  const what = place().open;
  const isCurrent = () => JSON.stringify(what) === JSON.stringify(place().open);
  if (!what) return;
  try {
    const view = await (what.call === undefined ? recordView(what) : callView(what));
    if (isCurrent()) draw(view);
  } catch (error) {
    if (!isCurrent() || (!isOnline() && reading.isSettled)) return;
    flash(isOnline() ? error.message : CANNOT_OPEN);
    leave(isOnline() ? 1 : Infinity);
  }
}

/** A part of a view is `[id, data, build, update]`, and is built again only when its data changes. */
function draw({ title, parts, buttons }) {
  setText($("reader-title"), title);
  $("reader-back").hidden = place().depth < 2;
  [parts, [buttons]].forEach((list, index) => {
    const builders = new Map(list.map(([id, , build]) => [id, build]));
    sync($(PARTS[index]), list.map(([id, data]) => ({ id, data })), ({ id }) => el("div.part", ...builders.get(id)()));
    list.forEach(([, , , update], at) => update?.($(PARTS[index]).children[at]));
  });
  if (!$("reader").open) $("reader").showModal();
  reading.settle($("reader-body").querySelector(".sought mark, .prose mark") ?? $("reader-body").querySelector(".sought .line"));
}

/** A part whose entries change one by one, so that the others keep their place on the screen. */
const listPart = (id, selector, entries, build) => [id, place().open, () => [el(selector)], (part) => sync(part.firstChild, entries, build)];

const listOfTold = (asked) => call("_page.listing", { name: "told", keep: [...reading.unfolded].map(Number), ...asked });

async function recordView({ id, version, page }) {
  const record = await call("_page.record", { id, version });
  if (record.type === "turn") return turnView(record, await listOfTold({ turn: id, page }));
  if (record.type === "summary") return summaryView(record);
  const afterwards = () => place().open?.id === id && back();
  return {
    title: record.type === "note" ? "Note" : titleOf(record),
    parts: [["item", record, () => item(record)]],
    buttons: ["buttons", record, () => itemButtons(record, afterwards)],
  };
}

async function summaryView(record) {
  // On coming back, what was unfolded must be there before the scroll can be where it was.
  const unfolded = reading.isSettled ? [] : [...reading.unfolded];
  const fetched = await Promise.all(unfolded.map((id) => call("_page.record", { id }).catch(() => null)));
  return {
    title: "Summary",
    parts: [
      ["summary", [record.text, marks()], () => summaryText(record)],
      listPart("sources", "ol.turns", record.sources, (source) => sourceOf(source, fetched)),
    ],
    buttons: ["hint", null, () => [el("p.hint", "To forget part of this, open the turn that it came from.")]],
  };
}

function turnView(record, told) {
  const turn = record.sources.find(({ id }) => id === record.id);
  const whole = () => open({ call: record.session, turn: turn.id, marks: marks() });
  return {
    title: `A turn in ${record.session}`,
    parts: [turnsPart(record.sources, turn.id), ...toldParts("What the model had been told by then", told)],
    buttons: ["buttons", turn, () => [button("button", whole, "Whole call"), forgetTurnButton(turn, back)]],
  };
}

/** It opens at the page of `turn`, until another is chosen. */
async function callView({ call: id, turn, page, showsTold }) {
  const turns = await call("_page.listing", { name: "turns", call: id, ...(showsTold ? {} : page ? { page } : { around: turn }) });
  const told = showsTold && await listOfTold({ call: id, page });
  const paging = { ...turns, entries: null };
  const transcript = [
    ["summary", turns.summary, () => (turns.summary ? [el("h3", "A model's summary"), el("p.prose", turns.summary)] : [])],
    ["heading", turns.total, () => [el("h3", turns.total ? count(turns.total, "turn") : "No transcript was recorded")]],
    turnsPart(turns.entries, turn),
    ["pager", paging, () => [pager(turns, turnTo, ["Earlier", "Later"])]],
  ];
  const other = () => button("button", () => amend("open", { showsTold: !showsTold, page: undefined }), showsTold ? "Transcript" : "What it was told");
  return {
    title: id,
    parts: [["problems", turns.problems, () => [problemList(turns.problems)]], ...(told ? toldParts("What the model was told", told) : transcript)],
    buttons: ["buttons", [id, turns.total, showsTold], () => [other(), forgetCallButton(id, turns.total, () => leave())]],
  };
}

const turnTo = (page) => amend("open", { page });

function turnsPart(turns, sought) {
  return listPart("turns", "ol.turns", turns, (turn) => {
    const node = turnBubble(turn);
    if (turn.id === sought) {
      node.classList.add("sought");
      node.querySelector("p").replaceChildren(...highlight(turn.text, marks()));
    }
    return node;
  });
}

function toldParts(heading, { entries, ...paging }) {
  const size = paging.total ? `${count(paging.tokens, "token")} in this call, newest first` : "Nothing.";
  const why = !paging.tokens && paging.why_nothing;
  return [
    ["heading", [heading, size, why], () => [el("h3", heading), el("p.hint", size), why && el("p.hint", why)]],
    listPart("told", "ol", entries, toldEntry),
    ["pager", paging, () => [pager(paging, turnTo)]],
  ];
}

function item(record) {
  const told = record.type === "note" ? ["evidence", "claim", "pinned", "until"] : record.type === "action" ? ["kind"] : [];
  const fields = Object.entries(record.fields).filter(([name]) => !told.includes(name));
  const facts = [...fields, ["written", dayAndTime(record.ts)], ["source", record.source], ["id", record.id]];
  const text = record.type === "note" ? record.title : record.text;
  const version = record.version > 1 ? `, version ${record.version}` : "";
  return [
    el("div.line", el("span.hint", dotted(typeName(record) + version, record.type === "action" && kindOf(record), ...marksOf(record))), statusTag(record), record.type !== "note" && staleMark(record.ts), age(record.ts)),
    onlyInTerminal(record),
    text ? el("p.prose", ...highlight(text, marks())) : el("p.hint", "No further text was kept for it."),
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

const summaryText = (record) => [el("p.prose", ...highlight(record.text, marks())), el("h3", "Made from")];

/** A turn, or a summary that fetches its own sources when it is unfolded, unless they are `fetched`. */
function sourceOf(source, fetched) {
  if (source.type !== "summary") return turnBubble(source);
  const body = el("div");
  const details = el("details.fold", el("summary", ...summaryLines(source)), body);
  const fill = (record) => {
    body.replaceChildren(...summaryText(record), el("ol.turns"));
    sync(body.lastChild, record.sources, (each) => sourceOf(each, fetched));
  };
  const known = fetched.find((record) => record?.id === source.id);
  if (known) fill(known);
  details.addEventListener("toggle", () => {
    if (!details.open || body.querySelector("ol")) return;
    call("_page.record", { id: source.id }).then(fill, (error) => body.replaceChildren(el("p.hint", error.message)));
  });
  return el("li", details);
}

function close() {
  reading.turnTo(null);
  $("reader").close();
  for (const id of ["reader-title", ...PARTS]) $(id).replaceChildren();
}

function dismiss(event) {
  event.preventDefault();
  close();
  leave();
}

onMove((now, isReturn) => {
  if (!now.open) return close();
  reading.turnTo(now.open, isReturn);
  refreshReader();
});
$("reader-back").addEventListener("click", back);
$("reader-close").addEventListener("click", dismiss);
$("reader").addEventListener("cancel", dismiss);
// A browser may close it without asking first.
$("reader").addEventListener("close", (event) => reading.isSettled && !$("reader").open && dismiss(event));
// A click on the backdrop has the dialog itself as its target.
$("reader").addEventListener("mousedown", (event) => event.target === $("reader") && event.detail < 2 && dismiss(event));
