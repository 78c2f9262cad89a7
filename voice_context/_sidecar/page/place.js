// Where the person is: a list or the board, and what is open above it. Back and Forward move
// through these. It is kept in the history's state, so that no name ends up in an address.

import { person } from "./token.js";

const listeners = [];
let leaving = null;

/** `{ person, people, list, open, depth }`. `depth` counts the steps taken since the dialog opened. */
export const place = () => history.state ?? {};
export const onMove = (listener) => listeners.push(listener);

export const showList = (list) => go(() => ({ list }));
export const open = (what) => go(({ list, depth = 0 }) => ({ list, open: what, depth: depth + 1 }));

/** Turning a page is not a step of its own. `part` is "people", "list" or "open". */
export function amend(part, changes) {
  history.replaceState({ ...place(), [part]: { ...place()[part], ...changes } }, "");
  moved();
}

/** Back by this many steps, but no further than out of the dialog. */
export function leave(steps = Infinity) {
  if (leaving || !place().depth) return;
  leaving = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
  history.go(-Math.min(steps, place().depth));
}

async function go(next) {
  await leaving;
  const target = next(place());
  const [there, here] = [target, place()].map(({ list, open }) => JSON.stringify([list, open]));
  if (there !== here) history.pushState({ ...target, person }, "");
  moved();
}

/** To that person's memory, or without a name to the list of people. */
export function showPerson(name) {
  history.pushState({ person: name }, "");
  moved();
}

export function moved() {
  if (place().person === person) listeners.forEach((listener) => listener(place()));
  else loadAfresh();
}

/** So that nothing of one person, in any module or on its way, can outlast a move to another. */
function loadAfresh() {
  document.body.hidden = true;
  document.title = "voice-context";
  location.reload();
}

addEventListener("popstate", () => {
  leaving = null;
  moved();
});
