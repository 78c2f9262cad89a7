// For a token for anyone that names nobody: the people, in place of a memory.

import { age, setClock } from "./ages.js";
import { $, count, el, setText, sync } from "./dom.js";
import { call, isOnline } from "./link.js";
import { pager } from "./lists.js";
import { notify } from "./notices.js";
import { amend, onMove, place, showPerson } from "./place.js";
import { dotted, PROBLEMS_A_ROW, row } from "./records.js";
import { nameOf } from "./whose.js";

const TYPING_MS = 200;
const RECHECK_MS = 3000;
/** Each request has the sidecar read some more people. The gap leaves its core to the calls. */
export const CARRY_ON_MS = 400;
const NO_NAME = "No name is stored. To open it, type the exact name in the search box.";
const NO_WAY = "No address can carry this name. Open it from Python, or with --person.";

let timer = null;
let typing = null;
let isAsking = false;

export function showPeople() {
  if ($("people").hidden) $("name").value = place().people?.search ?? "";
  document.body.classList.add("everyone");
  $("people").hidden = false;
  refresh();
}

/** What can no longer be checked must not stay, and must not read as "nobody". */
export function forgetPeople() {
  for (const id of ["persons", "people-pager", "people-total", "anonymous"]) $(id).replaceChildren();
  delete $("persons").dataset.empty;
}

async function refresh() {
  clearTimeout(timer);
  if ($("people").hidden || isAsking || !isOnline() || document.hidden) return;
  const asked = place().people ?? {};
  const isCurrent = () => JSON.stringify(asked) === JSON.stringify(place().people ?? {});
  let gap = RECHECK_MS;
  isAsking = true;
  try {
    const reply = await call("_page.people", asked);
    if (reply.is_going_round) gap = CARRY_ON_MS;
    if (isCurrent()) show(reply, asked.search?.trim());
    notify("problem", null);
  } catch (error) {
    if (isOnline()) {
      forgetPeople();
      notify("problem", `The people cannot be listed just now. ${error.message}`);
    }
  }
  isAsking = false;
  timer = setTimeout(refresh, isCurrent() ? gap : 0);
}

function show(reply, search) {
  const { total, page, pages, page_size, live, unread } = reply;
  const figure = (number) => number.toLocaleString("en");
  setClock(reply);
  setText($("people-total"), dotted(
    `${figure(total)} ${search ? "found" : unread ? "so far" : "in all"}`,
    !search && live && `${figure(live)} on a call`,
    unread && `still reading ${figure(unread)}`,
  ));
  const nobody = search ? "Nobody's name has that in it." : "Nobody is stored yet. A person appears here with their first call or record.";
  $("persons").dataset.empty = unread ? "Still looking…" : nobody;
  sync($("persons"), reply.entries, personRow);
  sync($("people-pager"), pages > 1 ? [{ total, page, pages, page_size }] : [], (paging) => pager(paging, (to) => {
    amend("people", { page: to });
    document.documentElement.scrollTop = 0;
  }, ["Previous", "Next"]));
  const anonymous = { live: reply.live_anonymous, problems: reply.anonymous_problems };
  sync($("anonymous"), !search && (anonymous.live || anonymous.problems.length) ? [anonymous] : [], anonymousCalls);
}

const problemText = ({ message, code }) => [`${message} `, el("code", code)];

export function personRow({ id, person, label, ts, live, problems, opens }) {
  const more = problems.length - PROBLEMS_A_ROW;
  const lines = [
    el("span.line", label ? nameOf(label) : el("code", id), live && el("span.status.online", "On a call"), ts && age(ts)),
    !opens && el("span.hint", label ? NO_WAY : NO_NAME),
    problems.length > 0 && el(
      "span.lacking",
      ts && !problems.every(({ code }) => code === "call_refused") && el("b", `${live ? "This call has" : "The last call"} had less than full memory`),
      ...problems.slice(0, PROBLEMS_A_ROW).map((problem) => el("span", ...problemText(problem))),
      more > 0 && el("span", `And ${more} more.`),
    ),
  ];
  return opens ? row(() => isOnline() && showPerson(person), ...lines) : el("li", el("div.row", ...lines));
}

function anonymousCalls({ live, problems }) {
  return el(
    "div.card",
    el("div.line", el("b", "Anonymous calls, and the sidecar itself"), live && el("span.status.online", count(live, "live call"))),
    ...problems.map((problem) => el("div.line", el("span.lacking", el("span", ...problemText(problem))), age(problem.ts))),
    problems.length > 0 && el("p.hint", "From the last day. The causes are in the sidecar's log."),
  );
}

function seek() {
  clearTimeout(typing);
  amend("people", { search: $("name").value, page: 1 });
}

$("name").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(seek, TYPING_MS);
});
$("find-person").addEventListener("submit", (event) => {
  event.preventDefault();
  seek();
});
document.addEventListener("visibilitychange", refresh);
onMove(refresh);
