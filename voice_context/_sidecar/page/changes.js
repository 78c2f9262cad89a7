// All that the page can change. What cannot be undone asks first.

import { $, button, count } from "./dom.js";
import { call } from "./link.js";
import { editNote } from "./notes.js";
import { flash } from "./notices.js";

const FOR_GOOD = "Summaries of it and quotations in the log go too. This cannot be undone. A model in a live call keeps what it has already heard.";
const ERASED = {
  draft: "Every version is erased, but not its file.",
  note: "It is erased with its earlier wordings. If it replaced another note, that one stands again.",
};
const source = "page";

let mayWrite = false;

export function allowChanges(allowed) {
  mayWrite = allowed;
  document.body.classList.toggle("read-only", !allowed);
}

/** The second click of a double click would land on whatever took the button's place. */
export const once = (act) => (click) => click.detail < 2 && act().catch((error) => flash(error.message));

const control = (kind, label, act) => mayWrite && button(`button.writes${kind}`, once(act), label);

export function actionButtons({ id, is_approval: isApproval }) {
  const end = (outcome) => async () => {
    if (!(await call("clear_pending", { outcome, id, source }))) flash("That action was no longer pending, so nothing changed.");
    else if (isApproval) flash("The reminder is dismissed. That told the agent nothing: if it still waits, answer in its terminal.", "done");
  };
  if (isApproval) return [control("", "Dismiss reminder", end("cancelled"))];
  return [control(".primary", "Mark done", end("done")), control("", "Cancel it", end("cancelled"))];
}

/** `afterwards` leaves the item, once it is saved or forgotten. */
export function itemButtons(item, afterwards) {
  const { id, type, title } = item;
  const isOpen = item.status === "active";
  const close = async () => {
    const effect = `It will no longer count as current. Search still finds it${type === "note" ? ", and you can bring it back" : ""}.`;
    if (await confirmed(`Close this ${type}?`, title, effect, `Close ${type}`)) await call("close_draft", { name: id, source });
  };
  return [
    ...(isOpen && type === "action" ? actionButtons(item) : []),
    type === "note" && control("", isOpen ? "Correct" : "Bring back", async () => editNote(item, afterwards)),
    isOpen && type !== "action" && control("", `Close ${type}`, close),
    forgetButton(type, title, ERASED[type] ?? "It is erased.", { id }, afterwards),
  ];
}

export const forgetTurnButton = (turn, afterwards) =>
  forgetButton("turn", turn.text, "It is erased, with the notes that were learned from it.", { id: turn.id }, afterwards);

export const forgetCallButton = (session, turns, afterwards) =>
  forgetButton("call", `${session} · ${count(turns, "turn")}`, "All that was said and told in it is erased, with the notes and results that it made.", { session }, afterwards);

function forgetButton(noun, what, effect, selection, afterwards) {
  return control(".danger", `Forget ${noun}`, async () => {
    if (!(await confirmed(`Forget this ${noun}?`, what, `${effect} ${FOR_GOOD}`, "Forget for good", true))) return;
    afterwards();
    await call("forget", selection);
    flash(`The ${noun} is forgotten.`, "done");
  });
}

function confirmed(question, what, effect, verb, isDanger = false) {
  const dialog = $("confirm");
  $("confirm-title").textContent = question;
  $("confirm-what").textContent = what;
  $("confirm-effect").textContent = effect;
  $("confirm-yes").textContent = verb;
  $("confirm-yes").classList.toggle("danger", isDanger);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    $("confirm-what").textContent = "";
    resolve(dialog.returnValue === "yes");
  }, { once: true }));
}

$("confirm").addEventListener("click", (click) => click.detail > 1 && click.preventDefault());
addEventListener("popstate", () => $("confirm").close());
