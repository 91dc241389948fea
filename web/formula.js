// This module draws TeX with KaTeX, which builds elements and parses no HTML.

/** @import { KatexNode } from "./types.js" */

// Without `trust`, KaTeX refuses links, images and HTML attributes. `maxSize` is in ems.
const OPTIONS = { trust: false, strict: "ignore", maxSize: 20 };
// KaTeX builds as many columns as alignat asks for, and macros multiply, so a short formula could freeze the tab.
const UNBOUNDED = [
  /\\begin(?!\s*\{(?:(?!alignat|alignedat)[A-Za-z]+\*?\}|[a-z]+\*?\}\s*\{\d\d?\}))/,
  /\\(?:[gex]?def|(?:future)?let|(?:new|renew|provide)command)(?![a-z])/,
];

/**
 * KaTeX gives a few nodes, such as the arrow of \vec, a style attribute, which the Content Security Policy forbids.
 * This renames it, so that its properties can be set by script. No public function of KaTeX gives out the nodes.
 * @param {KatexNode} node
 */
function holdBackStyles({ attributes, children = [] }) {
  if (attributes?.style) {
    attributes["data-style"] = attributes.style;
    delete attributes.style;
  }
  children.forEach(holdBackStyles);
}

/**
 * Returns null if the text is not TeX that KaTeX knows.
 * @param {string} tex
 * @param {boolean} isDisplayed Whether it stands on a line of its own.
 */
export function formula(tex, isDisplayed) {
  if (UNBOUNDED.some((pattern) => pattern.test(tex))) return null;
  try {
    // To TeX a percent sign begins a comment, but a model means the sign.
    const tree = katex.__renderToDomTree(tex.replace(/(?<!\\)%/g, "\\%"), { ...OPTIONS, displayMode: isDisplayed });
    holdBackStyles(tree);
    const element = tree.toNode();
    for (const styled of /** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll("[data-style]"))) {
      styled.style.cssText = styled.getAttribute("data-style") ?? "";
    }
    return element;
  } catch {
    return null;
  }
}
