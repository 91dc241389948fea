// These helpers redraw part of the page in place, so that the user keeps focus, selected text and scroll position.
// An element with a `data-key` stays the same element wherever its key moves. Others are matched by tag and order.

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Node[]} nodes */
function byIdentity(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    nodes.map((node) => {
      const kind = `${node.nodeName} ${keyOf(node)}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, node];
    }),
  );
}

/**
 * Returns whether the node has the focus or selected text. It would lose them if it were moved or removed.
 * @param {Node} node
 */
function isHeld(node) {
  const selection = getSelection();
  const ends = selection && !selection.isCollapsed ? [selection.anchorNode, selection.focusNode] : [];
  return [document.activeElement, ...ends].some((place) => node.contains(place));
}

/**
 * @param {Node} kept
 * @param {Node} fresh
 */
function update(kept, fresh) {
  if (!(kept instanceof HTMLElement || kept instanceof SVGElement)) {
    if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
    return;
  }
  const model = /** @type {typeof kept} */ (fresh);
  for (const name of new Set([...kept.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    // It is the user who opens and closes details.
    if (name === "open" || value === kept.getAttribute(name)) continue;
    if (name === "style") kept.style.cssText = model.style.cssText;
    else if (value === null) kept.removeAttribute(name);
    else kept.setAttribute(name, value);
  }
  kept.onclick = model.onclick;
  patch(kept, [...model.childNodes]);
}

/**
 * Makes the children of `parent` look like `children`. Of event handlers, only `onclick` is renewed.
 * @param {Element} parent
 * @param {(Node | false | null | undefined)[]} children
 */
export function patch(parent, children) {
  const old = byIdentity([...parent.childNodes]);
  const wanted = [...byIdentity(children.filter((child) => child instanceof Node))].map(([identity, fresh]) => {
    const kept = old.get(identity);
    old.delete(identity);
    if (kept) update(kept, fresh);
    return kept ?? fresh;
  });
  for (const gone of old.values()) parent.removeChild(gone);
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of wanted) {
    /** @type {boolean} */
    const isAhead = next !== null && (next.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING) !== 0;
    if (node === next || (isAhead && isHeld(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Returns the keys of those children that the user holds. A list keeps them even if they drop out of its first rows.
 * @param {Element} parent
 */
export const heldKeys = (parent) => [...parent.children].filter(isHeld).map((child) => keyOf(child) ?? "");

/**
 * Runs `redraw`, and scrolls so that what is in view stays where it was. Not all browsers would do that themselves.
 * @param {HTMLElement} scroller
 * @param {() => void} redraw
 */
export function keepingPlace(scroller, redraw) {
  const frame = scroller.getBoundingClientRect();
  /** @param {Element} element */
  const topOf = (element) => element.getBoundingClientRect().top;
  const inView = [...scroller.querySelectorAll("h2, li[data-key], .lane")]
    .map((element) => ({ element, top: topOf(element) }))
    .filter(({ top }) => top >= frame.top && top < frame.bottom);
  const isAtTop = scroller.scrollTop === 0;
  redraw();
  // The median ignores a row that has changed its rank.
  const shifts = inView.filter(({ element }) => element.isConnected).map(({ element, top }) => topOf(element) - top);
  const shift = shifts.sort((a, b) => a - b)[shifts.length >> 1];
  if (!isAtTop && shift) scroller.scrollTop += shift;
}
