// The third column: what the model was told, word for word, newest first.

import { age, clock } from "./ages.js";
import { $, asText, button, count, el, setText, sync } from "./dom.js";
import { open } from "./place.js";

const KEPT = 100;
const UNFOLDED_LINES = 4;
const INJECTIONS = { announcement: "Announcement", briefing: "Briefing", update: "Update", refresh: "Refresh", block: "Context block" };
const MARKS = { paused: "Paused", resumed: "Resumed", reset: "Context reset", problem: "Problem", compaction: "Messages compacted" };

const NOTHING_YET = "Nothing yet. Every injection and tool reply will appear here, word for word.";

let entries = [];
let total = 0;
let tokens = 0;

export function showTimeline({ timeline: news, summaries, sessions }) {
  if (news.whole) [entries, total, tokens] = [[], 0, 0];
  total += news.total;
  tokens += news.tokens;
  const beingRead = new Set([...$("timeline").children]
    .filter((node) => node.querySelector("details[open]") || node.contains(document.activeElement))
    .map((node) => Number(node.dataset.seq)));
  // An entry can be stored after one that happened later.
  entries = [...news.entries, ...entries]
    .sort((one, other) => other.at - one.at || other.seq - one.seq)
    .filter((entry, index) => index < KEPT || beingRead.has(entry.seq));

  // A summary makes no event, so it goes where the talk that it covers ends.
  const shown = [...entries];
  for (const summary of summaries) {
    const index = shown.findIndex(({ ts }) => ts <= summary.ts);
    if (index >= 0 || total === entries.length) shown.splice(index < 0 ? shown.length : index, 0, summary);
  }
  sync($("timeline"), shown, (entry) => (entry.type === "summary" ? summarised(entry) : toldEntry(entry)));
  $("timeline").dataset.empty = [NOTHING_YET, sessions[0]?.why_untold].filter(Boolean).join(" ");
  setText($("spent"), tokens ? `${count(tokens, "token")} in all` : "");
  $("all-told").hidden = total <= entries.length;
  setText($("all-told"), `All ${total.toLocaleString("en")}`);
}

function summarised({ id, ts, turns, session }) {
  const link = button("button.link", () => open({ id }), "Read the summary");
  return el("li.entry.summarised", el("div.line", el("b", `${count(turns, "turn")} compacted`), age(ts)), el("p.hint", `${session ?? "Several calls"} · `, link));
}

export function toldEntry({ seq, kind, ts, data, tokens, blank, undelivered }) {
  const isTool = kind === "tool_call";
  const title = MARKS[kind] ?? (isTool ? `Asked ${asText(data.name)}` : INJECTIONS[data.kind] ?? "Injection");
  const body = () => {
    if (blank) return el("p.blank", blank);
    if (kind in MARKS) return el("p.message", asText(data.message));
    return isTool ? toolCall(data) : injection(asText(data.text));
  };
  const where = asText(data.session) || (!(kind in MARKS) && "outside any call");
  const node = el(
    `li.entry.${undelivered ? "problem" : kind}`,
    el("div.line", el("b", title), undelivered && el("span.tag.stopped", "Not delivered"), tokens && el("span.tag.tokens", count(tokens, "token")), age(ts)),
    el("p.hint", clock(ts), where && ` · ${where}`),
    undelivered && el("p.failing", undelivered),
    body(),
  );
  node.dataset.seq = seq;
  return node;
}

/** The first line and the last are the frame, which is the same every time. */
function injection(text) {
  const lines = text.split("\n").map((line, index, all) =>
    el(all.length > 2 && [0, all.length - 1].includes(index) ? "p.frame" : "p", line));
  const rest = lines.length > UNFOLDED_LINES + 2 ? lines.splice(UNFOLDED_LINES) : [];
  const fold = rest.length > 0 && el("details", el("summary", count(rest.length, "more line")), ...rest);
  return el("div.given", ...lines, fold);
}

function toolCall({ arguments: given, reply }) {
  return el(
    "div.given",
    Object.keys(given ?? {}).length > 0 && el("pre", JSON.stringify(given)),
    el("details", el("summary", "The reply"), el("pre", JSON.stringify(reply, null, 2))),
  );
}
