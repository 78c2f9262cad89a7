// Ages that tick, by the sidecar's clock: a phone's may differ.

import { count, el, setText } from "./dom.js";

const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["min", 60]];
const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DAY_AND_TIME = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

let skew = 0;
let today = new Date().toDateString();
let staleSeconds = Infinity;

export function setClock(state) {
  skew = state.now - Date.now() / 1000;
  staleSeconds = state.stale_seconds ?? Infinity;
  tick();
}

export function age(ts) {
  const node = el("time.age");
  node.dateTime = ts;
  node.title = new Date(ts).toLocaleString();
  return update(node);
}

/** Hidden until the time comes. */
export function staleMark(ts) {
  const node = el("span.tag.stale", "Stale");
  node.dataset.since = ts;
  node.title = "The model is told to give its age, or to confirm it, before acting on it";
  return update(node);
}

export const dayAndTime = (ts) => new Date(ts).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** To the second, and with the day whenever that is not today. */
export function clock(ts) {
  const node = el("time.clock");
  node.dateTime = ts;
  showClock(node);
  return node;
}

function showClock(node) {
  const date = new Date(node.dateTime);
  setText(node, (date.toDateString() === today ? TIME : DAY_AND_TIME).format(date));
}

function update(node) {
  const seconds = Date.now() / 1000 + skew - Date.parse(node.dateTime ?? node.dataset.since) / 1000;
  if (node.dateTime) setText(node, inWords(seconds));
  else node.hidden = seconds < staleSeconds;
  return node;
}

function inWords(seconds) {
  if (seconds < -300) return "age unknown";
  if (seconds < 60) return seconds < 1 ? "just now" : `${Math.floor(seconds)} s ago`;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size);
  // Hours are rounded, as they are for the model.
  const number = unit === "hour" ? Math.round(seconds / size) : Math.floor(seconds / size);
  return `${unit === "min" ? `${number} min` : count(number, unit)} ago`;
}

function tick() {
  document.querySelectorAll(".age, .stale").forEach(update);
  const day = new Date(Date.now() + skew * 1000).toDateString();
  if (day === today) return;
  today = day;
  document.querySelectorAll(".clock").forEach(showClock);
}

setInterval(tick, 1000);
