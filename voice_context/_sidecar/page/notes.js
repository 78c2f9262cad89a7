// The form that adds a note, corrects one or brings one back. Saving is one write, which the
// sidecar refuses if it would undo anything that the form has not shown.

import { $, el } from "./dom.js";
import { call } from "./link.js";
import { flash } from "./notices.js";
import { dotted, marksOf } from "./records.js";

const KEPT = "Nothing was saved, and your text is still here.";
const WAY_BACK = "A replaced note can be brought back from Notes, with Include ended.";

let seen = {};
let verb = "";
let afterwards = null;

/** `note` is a record, perhaps of an earlier wording. Without one, a note is added. */
export function editNote(note, whenSaved) {
  const hasEnded = Boolean(note) && note.status !== "active";
  seen = note ? { id: note.id, version: note.versions.at(-1)[0], has_ended: hasEnded } : {};
  [verb, afterwards] = [hasEnded ? "Bring back" : "Save", whenSaved];
  $("note-title").textContent = hasEnded ? "Bring back this note" : note ? "Correct this note" : "Add a note";
  $("note-text").defaultValue = note?.fields.text ?? "";
  $("note-topic").defaultValue = note?.fields.topic ?? "";
  $("note-form").reset();
  ask();
  $("note").showModal();
}

/** What saving would do, the notes that it would do it to, and the button that does it. */
function ask(words = "", notes = [], label = verb) {
  $("note-error").textContent = words;
  $("note-others").replaceChildren(...notes.map((note) =>
    el("li", el("p", note.title), el("p.hint", dotted(note.fields.topic, ...marksOf(note))))));
  $("note-save").textContent = label;
}

async function save() {
  const given = { text: $("note-text").value, topic: $("note-topic").value.trim() || null };
  const { saved, would_replace: rivals, changed_to: now } = await call("_page.save_note", { ...given, ...seen });
  if (saved) {
    $("note").close();
    afterwards?.();
    flash(saved.masked ? "Saved, with what looked like a secret masked." : "The note is saved.", "done");
  } else if (rivals) {
    seen.rivals = rivals.map(({ id }) => id);
    if (rivals.length > 1) ask(`Not saved yet. It would replace these notes. ${WAY_BACK}`, rivals, "Replace them");
    else ask(`Not saved yet. It would replace this note. ${WAY_BACK}`, rivals, "Replace it");
  } else if (now) {
    const hasEnded = now.status !== "active";
    const how = { closed: "was closed", superseded: "was replaced", expired: "has expired" }[now.status] ?? "was changed";
    [seen, verb] = [{ id: now.id, version: now.version, has_ended: hasEnded }, hasEnded ? "Bring back with my text" : "Save mine over it"];
    ask(`This note ${how} meanwhile. ${KEPT} The note reads:`, [now]);
  } else {
    [seen, verb] = [{}, "Save as a new note"];
    ask(`This note was forgotten meanwhile. ${KEPT}`);
  }
}

$("note-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if ($("note-save").ariaDisabled === "true") return;
  $("note-save").ariaDisabled = true; // Not `disabled`, which would drop the focus.
  await save().catch((error) => {
    delete seen.rivals;
    ask(error.message);
  });
  $("note-save").ariaDisabled = false;
});

$("note-topic").addEventListener("input", () => {
  if (!seen.rivals) return;
  delete seen.rivals;
  ask();
});

// A double click or a held key would agree to what it has just brought up.
$("note-save").addEventListener("click", (click) => click.detail > 1 && click.preventDefault());
$("note").addEventListener("keydown", (key) => key.repeat && key.key === "Enter" && key.target !== $("note-text") && key.preventDefault());
$("note-cancel").addEventListener("click", () => $("note").close());
$("note").addEventListener("close", () => {
  if ($("note").open) return;
  $("note-text").defaultValue = $("note-topic").defaultValue = "";
  $("note-form").reset();
  ask();
});
document.querySelectorAll(".add-note").forEach((node) => node.addEventListener("click", () => editNote(null)));

// The page also goes back by itself, when the open note is forgotten. What was typed must stay.
addEventListener("popstate", () => {
  if ([$("note-text"), $("note-topic")].every((box) => box.value === box.defaultValue)) $("note").close();
});
