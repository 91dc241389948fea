// This module draws a block of code. Prism only splits it into tokens, so the code is never parsed as HTML.
import { copyButton, html } from "./dom.js";

/** @import { PrismContent } from "./types.js" */

// A block is split anew at each frame while it streams, so a longer one stays plain.
const MOST_CHARACTERS = 30_000;
// Models use these names too, which Prism does not know.
const ALIASES = new Map(
  Object.entries({
    bash: ["console", "zsh"],
    batch: ["bat", "cmd"],
    c: ["h"],
    cpp: ["c++", "cc", "cuda", "hpp"],
    csharp: ["c#"],
    go: ["golang"],
    json: ["jsonc", "jsonl"],
    makefile: ["make"],
    powershell: ["ps1", "pwsh"],
    python: ["python3"],
    rust: ["rs"],
  }).flatMap(([language, names]) => names.map((name) => [name, language])),
);

/**
 * The kinds go into an attribute, because as classes they could match the page's own rules.
 * @param {PrismContent} content
 * @returns {(Node | string)[]}
 */
function draw(content) {
  if (typeof content === "string") return [content];
  if (Array.isArray(content)) return content.flatMap(draw);
  return [html("span", { "data-token": [content.type, content.alias ?? []].flat().join(" ") }, draw(content.content))];
}

/**
 * @param {string} text
 * @param {string} info It is what follows the opening fence, and begins with the language.
 */
export function codeBlock(text, info) {
  const [name] = info.toLowerCase().split(/[\s:]/);
  const language = ALIASES.get(name) ?? name;
  const grammar = Object.hasOwn(Prism.languages, language) ? Prism.languages[language] : null;
  const isColoured = grammar && typeof grammar === "object" && text.length <= MOST_CHARACTERS;
  const caption = html("figcaption", {}, html("span", {}, info), copyButton(text));
  return html("figure", {}, caption, html("pre", {}, isColoured ? draw(Prism.tokenize(text, grammar)) : text));
}
