// Where the person is: a list or the board, and what is open above it. Back and Forward move
// through these. It is kept in the history's state, so that no name ends up in an address.

import { isOnline } from "./link.js";
import { flash } from "./notices.js";
import { person } from "./token.js";

export const CANNOT_OPEN = "That cannot be opened until the page is connected again.";

const listeners = [];
let leaving = null;

/** `{ person, people, list, open, depth, search }`. `depth` counts the steps taken since the dialog opened. */
export const place = () => history.state ?? {};
/** The listener is given the place, and whether Back or Forward led there. */
export const onMove = (listener) => listeners.push(listener);

export const showList = (list) => go(() => ({ list }));
export const open = (what) => canFetch() && go(({ list, depth = 0 }) => ({ list, open: what, depth: depth + 1 }));

/** Else it would open by surprise, whenever the connection returns. */
function canFetch() {
  if (!isOnline()) flash(CANNOT_OPEN);
  return isOnline();
}

/** For a reload. The search stays as it is through every move. */
export function keepSearch(search) {
  if (leaving) return; // A change to the history now could cancel that step.
  if (JSON.stringify(search) !== JSON.stringify(place().search)) history.replaceState({ ...place(), search }, "");
}

/** Turning a page is not a step of its own. `part` is "people", "list" or "open". */
export function amend(part, changes) {
  if (part === "people" || canFetch()) history.replaceState({ ...place(), [part]: { ...place()[part], ...changes } }, "");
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
  if (there !== here) history.pushState({ ...target, person, search: place().search }, "");
  moved();
}

/** To that person's memory, or without a name to the list of people. */
export function showPerson(name) {
  history.pushState({ person: name }, "");
  moved();
}

export function moved(isReturn = false) {
  if (place().person === person) listeners.forEach((listener) => listener(place(), isReturn));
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
  moved(true);
});
