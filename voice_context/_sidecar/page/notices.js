// The lines under the bar that say what is out of the ordinary.

import { $, el, sync } from "./dom.js";

const FLASH_MS = 6000;
const notices = new Map();
let flashTimer;

/** Show `text` under this name; without text, take it down. */
export function notify(id, text) {
  if (text) notices.set(id, { id, text });
  else notices.delete(id);
  sync($("notices"), [...notices.values()], (notice) => el(`p.notice.${notice.id}`, notice.text));
}

/** For a few seconds, above any dialog. `tone` is "failure" or "done". */
export function flash(text, tone = "failure") {
  const node = $("flash");
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(node);
  node.className = `notice ${tone}`;
  node.textContent = text;
  clearTimeout(flashTimer);
  flashTimer = setTimeout(() => node.replaceChildren(), FLASH_MS);
}

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => dialog.contains($("flash")) && document.body.append($("flash")));
}
