// This module draws Markdown as elements, and uses marked only to parse it. HTML in the text stays text, and an image
// becomes a link, so a reply cannot make the browser fetch anything.
import { codeBlock } from "./code.js";
import { html } from "./dom.js";
import { formula } from "./formula.js";
import { parse } from "./markdown-syntax.js";

/** @import { Links, MarkedToken, Token, Tokens } from "marked" */
/** @import { FormulaToken, LiteralToken } from "./markdown-syntax.js" */

/** @typedef {Node | string | (Node | string)[]} Content */
/** @typedef {Exclude<MarkedToken, Tokens.HTML | Tokens.Tag | Tokens.ListItem> | FormulaToken | LiteralToken} DrawnToken */

// Once a draw takes longer than this, a growing text gets a quarter of the time, so that Stop can still be pressed.
const SLOW_DRAW_MS = 50;

/**
 * Decodes named character references, such as &lt;, which marked leaves to the browser.
 * @param {string} text
 */
const decode = (text) =>
  text.replace(/&\w+;/g, (reference) => {
    const decoded = new DOMParser().parseFromString(`<p>${reference}`, "text/html").body.textContent;
    // HTML also decodes the beginning of a name, which would make ¶m; of &param;.
    return decoded.length > 2 ? reference : decoded;
  });

/**
 * Returns a link, or its Markdown source if its scheme is not one that is safe to follow.
 * @param {{href: string, raw: string, autolink?: boolean}} token
 * @param {Content} label
 */
function link({ href, raw, autolink }, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  const address = autolink ? href : decode(href);
  return html("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label);
}

/**
 * @param {"th" | "td"} tag
 * @param {Tokens.TableCell[]} cells
 */
const row = (tag, cells) =>
  html("tr", {}, cells.map((cell) => html(tag, { style: { "text-align": cell.align ?? "" } }, inside(cell))));

/**
 * @param {keyof HTMLElementTagNameMap} tag
 * @returns {(token: {tokens: Token[]}) => HTMLElement}
 */
const wrap = (tag) => (token) => html(tag, {}, inside(token));

/**
 * Markdown counts on from a list's first number. Here each item keeps its own, unless all have the same.
 * @param {Tokens.List} token
 */
function list({ ordered, start, items }) {
  const numbers = items.map(({ raw }) => parseInt(raw));
  const keepsNumbers = ordered && new Set(numbers).size > 1;
  const drawn = items.map((item, index) => html("li", { value: keepsNumbers && numbers[index] }, inside(item)));
  return html(ordered ? "ol" : "ul", { start: ordered && start }, drawn);
}

/**
 * The page itself uses h1 and h2, so a reply's headings begin at h3.
 * @param {number} depth
 */
const headingTag = (depth) => /** @type {`h${3 | 4 | 5 | 6}`} */ (`h${Math.min(depth + 2, 6)}`);

/** @type {{[Drawn in DrawnToken as Drawn["type"]]: (token: Drawn) => Content}} */
const BUILDERS = {
  space: () => "",
  // Models list their sources as link definitions, so these are shown.
  def: ({ raw }) => html("p", { class: "note" }, raw),
  hr: () => html("hr"),
  br: () => html("br"),
  paragraph: (token) => html("p", { dir: "auto" }, inside(token)),
  blockquote: wrap("blockquote"),
  strong: wrap("strong"),
  em: wrap("em"),
  del: wrap("del"),
  heading: (token) => html(headingTag(token.depth), {}, inside(token)),
  list,
  checkbox: ({ checked }) => html("input", { type: "checkbox", disabled: true, checked }),
  table: ({ header, rows }) =>
    html("table", {}, html("thead", {}, row("th", header)), html("tbody", {}, rows.map((cells) => row("td", cells)))),
  code: ({ lang, text }) => (lang === "math" && formula(text, true)) || codeBlock(text, lang ?? ""),
  formula: ({ tex, isDisplayed, raw }) => formula(tex, isDisplayed) ?? raw,
  literal: ({ raw }) => raw,
  codespan: ({ text }) => html("code", {}, text),
  escape: ({ text }) => text,
  text: (token) => (token.tokens ? inside(token) : decode(token.text)),
  link: (token) => link(token, token.autolink ? token.text : inside(token)),
  image: (token) => link(token, `Image: ${decode(token.text) || token.href}`),
};

/**
 * Draws a token, or returns its Markdown source if it has no builder.
 * @param {Token} token
 * @returns {Content}
 */
function build(token) {
  if (!(token.type in BUILDERS)) return token.raw;
  const builder = /** @type {(token: Token) => Content} */ (BUILDERS[/** @type {DrawnToken["type"]} */ (token.type)]);
  return builder(token);
}

/** @param {{tokens?: Token[]}} token */
const inside = (token) => (token.tokens ?? []).flatMap(build);

/** Shows a text that is streaming in. Finished blocks are not redrawn, so text in them stays selected. */
export class MarkdownView {
  element = html("div", { class: "markdown" });
  /** @type {{raw: string, node: HTMLElement}[]} */
  #blocks = [];
  #links = "";
  #text = "";
  #restsUntil = 0;

  /**
   * @param {string} text
   * @param {boolean} [isGrowing] A later call will bring more, so this one is skipped if drawing has become slow.
   */
  show(text, isGrowing = false) {
    const begin = performance.now();
    if (text === this.#text || (isGrowing && begin < this.#restsUntil)) return;
    this.#text = text;
    try {
      this.#draw(parse(text));
    } catch {
      // A model that repeats itself can nest blocks until the stack overflows. The text is then shown as it is.
      this.#draw([{ type: "plain", raw: text }]);
    }
    const spent = performance.now() - begin;
    this.#restsUntil = spent > SLOW_DRAW_MS ? begin + 4 * spent : 0;
  }

  /** @param {Token[] & {links?: Links}} tokens */
  #draw(tokens) {
    // A new link definition can change the blocks before it, so all of them are redrawn.
    const links = JSON.stringify(tokens.links);
    const keepable = links === this.#links ? this.#blocks.length : 0;
    this.#links = links;
    let kept = 0;
    while (kept < keepable && this.#blocks[kept].raw === tokens[kept]?.raw) kept++;
    for (const { node } of this.#blocks.splice(kept)) node.remove();
    for (const token of tokens.slice(kept)) {
      const node = html("div", {}, build(token));
      this.#blocks.push({ raw: token.raw, node });
      this.element.append(node);
    }
  }
}
