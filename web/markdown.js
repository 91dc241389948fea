// Markdown as elements. marked only parses it: HTML in it stays text, and an image becomes a link, so nothing is fetched.
import { copyButton, html } from "./dom.js";

// A tokenizer that returns nothing never matches.
const parser = new marked.Marked({ breaks: true, tokenizer: { html() {}, tag() {} } });

// marked leaves named references, such as &lt;, to the browser.
const decode = (text) =>
  text.replace(/&\w+;/g, (reference) => new DOMParser().parseFromString(`<p>${reference}`, "text/html").body.textContent);

function link({ href, raw, autolink }, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  const address = autolink ? href : decode(href);
  return html("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, label);
}

const row = (tag, cells) =>
  html("tr", {}, cells.map((cell) => html(tag, { style: { "text-align": cell.align ?? "" } }, inside(cell))));

const wrap = (tag) => (token) => html(tag, {}, inside(token));

const BUILDERS = {
  space: () => "",
  def: () => "",
  hr: () => html("hr"),
  br: () => html("br"),
  paragraph: (token) => html("p", { dir: "auto" }, inside(token)),
  blockquote: wrap("blockquote"),
  strong: wrap("strong"),
  em: wrap("em"),
  del: wrap("del"),
  list_item: wrap("li"),
  // The page's own headings come first.
  heading: (token) => html(`h${Math.min(token.depth + 2, 6)}`, {}, inside(token)),
  list: ({ ordered, start, items }) => html(ordered ? "ol" : "ul", { start: ordered && start }, items.map(build)),
  checkbox: ({ checked }) => html("input", { type: "checkbox", disabled: true, checked }),
  table: ({ header, rows }) =>
    html("table", {}, html("thead", {}, row("th", header)), html("tbody", {}, rows.map((cells) => row("td", cells)))),
  code: ({ lang, text }) =>
    html("figure", {}, html("figcaption", {}, html("span", {}, lang), copyButton(text)), html("pre", {}, text)),
  codespan: ({ text }) => html("code", {}, text),
  escape: ({ text }) => text,
  text: (token) => (token.tokens ? inside(token) : decode(token.text)),
  link: (token) => link(token, token.autolink ? token.text : inside(token)),
  image: (token) => link(token, `Image: ${decode(token.text) || token.href}`),
};

const build = (token) => (token.type in BUILDERS ? BUILDERS[token.type](token) : token.raw);

const inside = (token) => token.tokens.flatMap(build);

// Shows a text that grows. Finished blocks stay in place, so that one can select them meanwhile.
export class MarkdownView {
  element = html("div", { class: "markdown" });
  #blocks = [];
  #links = "";

  show(text) {
    try {
      this.#draw(parser.lexer(text));
    } catch {
      // A model that loops can nest deeper than the stack allows.
      this.#draw([{ type: "plain", raw: text }]);
    }
  }

  #draw(tokens) {
    // A link's definition changes blocks before it.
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
