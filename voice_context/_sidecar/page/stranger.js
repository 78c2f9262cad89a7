// In place of the welcome, for a name under which nothing is stored. It may be mistyped.

import { $, setText, sync } from "./dom.js";
import { call } from "./link.js";
import { CARRY_ON_MS, personRow } from "./people.js";
import { whose } from "./whose.js";

export function showStranger(isShown) {
  const isNew = isShown && $("stranger").hidden;
  $("stranger").hidden = !isShown;
  if (!isNew) return;
  $("first-note").hidden = !whose.option;
  setText($("note-command"), `voice-context note "Prefers mornings" ${whose.option}`);
  if (whose.is_operator) offerSimilar();
}

async function offerSimilar() {
  const reply = await call("_page.similar").catch(() => null); // The page tells of an outage.
  sync($("similar"), reply?.entries ?? [], personRow);
  $("maybe").hidden = !reply?.entries.length;
  if (reply?.is_going_round && !$("stranger").hidden) setTimeout(offerSimilar, CARRY_ON_MS);
}
