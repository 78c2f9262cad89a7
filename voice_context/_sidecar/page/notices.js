// The lines under the bar that say what is out of the ordinary.

import { $, el, sync } from "./dom.js";

const FLASH_MS = 8000;
const notices = new Map();
let flashTimer;

/** Show `text` under this name; without text, take it down. */
export function notify(id, text) {
  if (text) notices.set(id, { id, text });
  else notices.delete(id);
  sync($("notices"), [...notices.values()], (notice) => el(`p.notice.${notice.id}`, notice.text));
}

export function flash(text) {
  notify("failure", text);
  clearTimeout(flashTimer);
  flashTimer = setTimeout(() => notify("failure"), FLASH_MS);
}
