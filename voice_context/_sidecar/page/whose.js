// Whose memory is open: above the page, in the tab's title and in every dialog.

import { $, el } from "./dom.js";
import { call } from "./link.js";
import { showPerson } from "./place.js";

/** `{ person, option, is_operator }`. The sidecar has spelt out what cannot be seen in `person`. */
export const whose = {};

/** Isolated, so that its direction cannot reorder the words around it. */
export const nameOf = (label) => el("bdi.name", label);

export async function learnWhose() {
  const { person, is_operator: isOperator } = Object.assign(whose, await call("_page.whose"));
  document.title = [person ?? (isOperator && "People"), "voice-context"].filter(Boolean).join(" · ");
  for (const node of document.querySelectorAll(".whose")) node.replaceChildren(...(person ? ["Memory of ", nameOf(person)] : []));
  $("whose-bar").hidden = !person;
  $("everyone").hidden = !isOperator;
}

$("everyone").addEventListener("click", () => showPerson(undefined));
