// Building and updating elements. A string only ever becomes a text node.

import { unfoldAgain } from "./reading.js";

export const $ = (id) => document.getElementById(id);

/** `el("p.hint", "text", child)`. Children that are null, false or "" are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  node.append(...children.filter(Boolean));
  return node;
}

export function button(selector, onClick, ...children) {
  const node = el(selector, ...children);
  node.addEventListener("click", onClick);
  return node;
}

/** Writing the same text again would drop a selection, and be read out again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A direct edit of the state file can put any JSON in a field. */
export const asText = (value) => (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value));

/** The text in pieces, with these words marked. */
export function highlight(text, words) {
  if (!words.length) return [text];
  const marked = new Set(words);
  return text.split(/([\p{L}\p{N}_]+)/u).reduce((pieces, piece) => {
    if (marked.has(piece)) pieces.push(el("mark", piece), "");
    else pieces[pieces.length - 1] += piece;
    return pieces;
  }, [""]);
}

const drawn = new WeakMap();

/**
 * Make `parent` hold one child for each entry. A child whose entry is unchanged is left alone,
 * which is what keeps focus, selection and scrolling through updates.
 */
export function sync(parent, entries, build) {
  const focused = [...parent.children].find((node) => node.contains(document.activeElement));
  const active = document.activeElement;
  const built = [];
  const old = new Map([...parent.children].map((node) => [drawn.get(node), node]));
  const nodes = entries.map((entry) => {
    const json = JSON.stringify(entry);
    const node = old.get(json) ?? build(entry);
    if (!old.has(json)) built.push(node);
    old.delete(json);
    drawn.set(node, json);
    if (entry.seq ?? entry.id) node.dataset.id = entry.seq ?? entry.id;
    return node;
  });
  for (const node of old.values()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  built.forEach(unfoldAgain);
  if (focused && !parent.contains(document.activeElement)) {
    // Only to the same record: a key meant for one action must not end the next.
    const heir = nodes.find((node) => node.dataset.id === focused.dataset.id);
    const control = heir?.querySelector(active.dataset.key ? `[data-key="${active.dataset.key}"]` : "button, summary");
    if (control?.matches("input") && active.value !== active.defaultValue) control.value = active.value;
    (control ?? parent).focus({ preventScroll: true });
  }
}
