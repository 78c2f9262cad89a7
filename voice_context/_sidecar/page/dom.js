// Building and updating elements. A string only ever becomes a text node.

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
  const key = document.activeElement?.dataset.key;
  const old = new Map([...parent.children].map((node) => [drawn.get(node).json, node]));
  const nodes = entries.map((entry) => {
    const json = JSON.stringify(entry);
    const node = old.get(json) ?? build(entry);
    old.delete(json);
    drawn.set(node, { json, id: entry.id });
    return node;
  });
  for (const node of old.values()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  if (focused && !parent.contains(document.activeElement)) {
    // Only to the same record: a key meant for one action must not end the next.
    const heir = nodes.find((node) => drawn.get(node).id === drawn.get(focused).id);
    (heir?.querySelector(key ? `[data-key="${key}"]` : "button") ?? parent).focus({ preventScroll: true });
  }
}
