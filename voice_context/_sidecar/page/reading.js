// What the person had unfolded in each view, and how far they had scrolled it.
// It outlasts the elements, which changes and Back build anew. An entry is known by its `data-id`.

const KEPT_VIEWS = 100;
const readings = [];

const idOf = (node) => node.closest("li[data-id]")?.dataset.id;
const readingOf = (node) => readings.find(({ root }) => root.contains(node));

export class Reading {
  #views = new Map();
  #view = null;
  #mark = { unfolded: new Set() };
  /** Whether the view has been drawn since it was turned to. */
  isSettled = false;

  /** `root` shows one view at a time. */
  constructor(root, scroller = document.documentElement) {
    Object.assign(this, { root, scroller });
    readings.push(this);
    (scroller === root ? root : window).addEventListener("scroll", () => this.#note(), { passive: true });
  }

  get unfolded() {
    return this.#mark.unfolded;
  }

  /** To a view, which is any JSON, or to none. Returns whether that is another than before. */
  turnTo(what, isReturn) {
    const view = what ? JSON.stringify(what) : null;
    if (view === this.#view) return false;
    [this.#view, this.isSettled] = [view, false];
    if (!view) return true;
    this.#mark = (isReturn && this.#views.get(view)) || { unfolded: new Set() };
    this.#views.delete(view);
    this.#views.set(view, this.#mark);
    if (this.#views.size > KEPT_VIEWS) this.#views.delete(this.#views.keys().next().value);
    return true;
  }

  /** After drawing. The first time, go to where the person was, or else to `sought` or the top. */
  settle(sought) {
    if (this.isSettled) return;
    this.isSettled = true;
    const { top, anchor } = this.#mark;
    this.scroller.scrollTop = top ?? 0;
    if (top === undefined) sought?.scrollIntoView({ block: "center" });
    // Entries may have come above it meanwhile.
    const node = top && anchor && this.#entries().find((each) => each.dataset.id === anchor.id && each.parentElement.id === anchor.list);
    if (node) this.scroller.scrollTop += this.#offsetOf(node) - anchor.offset;
    this.#note();
  }

  #note() {
    if (!this.isSettled || !this.root.offsetParent) return;
    const node = this.#entries().find((each) => this.#offsetOf(each) + each.offsetHeight > 0);
    this.#mark.top = this.scroller.scrollTop;
    this.#mark.anchor = node && { id: node.dataset.id, list: node.parentElement.id, offset: this.#offsetOf(node) };
  }

  /** Not those of a live transcript, which scrolls by itself. */
  #entries() {
    return [...this.root.querySelectorAll("li[data-id]:not(.tail *)")];
  }

  #offsetOf(node) {
    return node.getBoundingClientRect().top - (this.scroller === this.root ? this.root.getBoundingClientRect().top : 0);
  }
}

/** For an element that has just been put in the page. */
export function unfoldAgain(node) {
  for (const details of node.querySelectorAll("details")) {
    if (readingOf(details)?.unfolded.has(idOf(details))) details.open = true;
  }
}

document.addEventListener("toggle", ({ target }) => {
  if (target.matches("details")) readingOf(target)?.unfolded[target.open ? "add" : "delete"](idOf(target));
}, true);
