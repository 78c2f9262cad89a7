// Where the person is: a list or the board, and what is open above it. Back and Forward move
// through these. It is kept in the history's state, so that no name ends up in an address.

const listeners = [];
let leaving = null;

/** `{ list, open, depth }`. `depth` counts the steps taken since the dialog opened. */
export const place = () => history.state ?? {};
export const onMove = (listener) => listeners.push(listener);

export const showList = (list) => go(() => ({ list }));
export const open = (what) => go(({ list, depth = 0 }) => ({ list, open: what, depth: depth + 1 }));

/** Turning a page is not a step of its own. `part` is "list" or "open". */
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
  if (there !== here) history.pushState(target, "");
  moved();
}

export function moved() {
  listeners.forEach((listener) => listener(place()));
}

addEventListener("popstate", () => {
  leaving = null;
  moved();
});
