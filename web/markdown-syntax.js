// This module sets up marked for what models write. It adds formulas, and keeps the characters of arithmetic, names and
// paths that strict Markdown would take for markup.

/** @import { Token, Tokenizer, Tokens } from "marked" */

/** @typedef {{type: "formula", raw: string, tex: string, isDisplayed: boolean}} FormulaToken */
/** @typedef {{type: "literal", raw: string}} LiteralToken */

const TEX_SIGN = /[\\^_=+<>{]/;
const DISPLAYED = String.raw`\$\$((?:(?!\n\n)[^$\x60])+)\$\$(?!\$)|\\\[((?:(?!\n\n|\\\]|\n {0,3}\\\[)[^\x60])+)\\\]`;
const DISPLAYED_IN_TEXT = new RegExp(`^(?:${DISPLAYED})`);
const DISPLAYED_BLOCK = new RegExp(String.raw`^ {0,3}(?:${DISPLAYED})[ \t]*(?:\n|$)`);
const NEXT_DISPLAYED_BLOCK = new RegExp(String.raw`\n {0,3}(?:${DISPLAYED})[ \t]*(?:\n|$)`);

const OPERAND = /[\p{Script=Latin}\p{Script=Greek}\p{N})\]]/u;
/**
 * Each rule is a pattern for the character before, and one for the signs that then stay as they are.
 * @type {[RegExp, RegExp][]}
 */
const LITERALS = [
  [OPERAND, /^\*(?=[\p{L}\p{N}(.-])/u], // 2*3*4
  [OPERAND, /^\*\*(?=-?[\d(]|[a-z]\b(?!\*))/], // x**2 + y**2
  [/\S/, /^\*+(?=[)\]/\\,;])/], // COUNT(*) and src/**/test
  [/[/\\]/, /^\*+(?=\.)/], // src/*.js
  [/^/, /^\*(?=\.\w)/], // *.js,*.ts
  [/["']/, /^\*(?=["'])/], // "*"
  [/^/, /^__\w+?__(?!\w)/], // __init__
  [/[/\\.]/, /^_+/], // docs/_build_
  [/^/, /^~(?!~)/], // 20~30 or 40~50
];

/** @param {Token[]} tokens */
const textBefore = (tokens) => tokens.at(-1)?.raw ?? "";

/**
 * Tells a formula between single dollar signs from the text between two prices or shell variables.
 * @param {string} tex
 * @param {string} before
 * @param {string} after
 */
function isDollarFormula(tex, before, after) {
  if (/[A-Za-z\d$]/.test(before) || /[\d$]/.test(after)) return false;
  if (/^([A-Za-z]| [A-Za-z] )$/.test(tex)) return true;
  if (/[A-Za-z{]/.test(after) || /[/(:]$/.test(tex) || /^\s/.test(tex) !== /\s$/.test(tex)) return false;
  const mayBeProse = /^\s/.test(tex) || (/^\d/.test(tex) && /\s\W*\p{L}{2}/u.test(tex));
  return !mayBeProse || TEX_SIGN.test(tex);
}

/**
 * @param {RegExpExecArray | null} match
 * @returns {FormulaToken | undefined}
 */
function displayedFormula(match) {
  if (!match) return undefined;
  const [raw, inDollars, inBrackets] = match;
  // These are escaped brackets as in \[1\], and words between two marks of price.
  if (/^\w[\w ,.-]*$/.test(inBrackets ?? "") || /^[\s,]+\p{L}{2}[\p{L}\s,]*$/u.test(inDollars ?? "")) return undefined;
  return { type: "formula", raw, tex: inDollars ?? inBrackets, isDisplayed: true };
}

/**
 * @param {string} source
 * @param {Token[]} tokens
 * @returns {FormulaToken | undefined}
 */
function formulaAt(source, tokens) {
  const inDollars = /^\$((?:\\.|[^\\$`\n])+)\$/.exec(source);
  const isFormula = inDollars && isDollarFormula(inDollars[1], textBefore(tokens).slice(-1), source.charAt(inDollars[0].length));
  const match = isFormula ? inDollars : /^\\\(([^`]+?)\\\)/.exec(source);
  if (!match) return displayedFormula(DISPLAYED_IN_TEXT.exec(source));
  return { type: "formula", raw: match[0], tex: match[1], isDisplayed: false };
}

/**
 * Returns the text that stays as it is from a backslash on, or undefined if the backslash escapes a sign of Markdown.
 * @param {string} source
 * @param {Token[]} tokens
 */
function fromBackslash(source, tokens) {
  const word = /^\\[^\s`*<]*/.exec(source)?.[0] ?? "";
  const before = textBefore(tokens).slice(-40);
  const followsRoot = /(^|\W)([A-Za-z]:|\.\.?|~|%\w+%)$/.test(before);
  const followsSpacedName = /^ [\w ()]*[\w)]$/.test(before) && /^\\./.test(tokens.at(-2)?.raw ?? "") && tokens.at(-2)?.type === "literal";
  if (followsRoot || followsSpacedName || /\\[\p{L}\p{N}]/u.test(word)) return word;
  if (/^\\[*_`#$|<>~&[\]()!+-]/.test(source) || (source.startsWith("\\.") && /\d$/.test(before))) return undefined;
  return /^\\+/.exec(source)?.[0];
}

/**
 * @param {string} source
 * @param {Token[]} tokens
 * @returns {LiteralToken | Tokens.Br | undefined}
 */
function literalAt(source, tokens) {
  const lineBreak = /^<br ?\/?>/i.exec(source);
  if (lineBreak) return { type: "br", raw: lineBreak[0] };
  const before = textBefore(tokens).slice(-1);
  const rule = LITERALS.find(([previous, signs]) => previous.test(before) && signs.test(source));
  const raw = source.startsWith("\\") ? fromBackslash(source, tokens) : rule?.[1].exec(source)?.[0];
  return raw ? { type: "literal", raw } : undefined;
}

/**
 * Markdown drops the cells that a row has too many. This escapes the bars in the row's code and formulas, and then any
 * others that would begin such a cell.
 * @param {string} row
 * @param {number} columns
 */
function fitRow(row, columns) {
  const bar = /(?<!\\)\|/g;
  /** @param {string} text */
  const excessBars = (text) =>
    [...text.matchAll(bar)].filter(({ index }) => text.slice(0, index).trim() && text.slice(index + 1).trim()).slice(columns - 1);
  if (excessBars(row).length === 0) return row;
  let fitted = row.replace(/`[^`]+`|\$(?!\s)[^$]*[^\s$]\$(?!\d)|\\\(.+?\\\)/g, (span) => span.replace(bar, "\\|"));
  for (const { index } of excessBars(fitted).reverse()) fitted = `${fitted.slice(0, index)}\\${fitted.slice(index)}`;
  return fitted;
}

/**
 * @this {Tokenizer}
 * @param {string} source
 */
function table(source) {
  /** @param {string} text */
  const read = (text) => marked.Tokenizer.prototype.table.call(this, text);
  const plain = read(source);
  if (!plain) return undefined;
  const fitted = plain.raw.replace(/.+/g, (row) => fitRow(row, plain.header.length));
  return fitted === plain.raw ? plain : { ...plain, rows: (read(fitted) ?? plain).rows };
}

/**
 * Markdown drops a second definition of the same link. This leaves it to be read as text.
 * @this {Tokenizer}
 * @param {string} source
 */
function def(source) {
  const token = marked.Tokenizer.prototype.def.call(this, source);
  return token && token.tag in this.lexer.tokens.links ? undefined : token;
}

const parser = new marked.Marked({
  breaks: true,
  // A tokenizer that returns undefined never matches, so the first two turn off marked's parsing of HTML.
  tokenizer: { html: () => undefined, tag: () => undefined, def, table },
  // A multiplication sign must not close an emphasis either.
  hooks: { emStrongMask: (source) => source.replace(/(?<=\d)\*(?=[\w(])|(?<=[\w)])\*(?=\d)/g, "x") },
  // Of the extensions, marked tries the last one first.
  extensions: [
    { name: "literal", level: "inline", tokenizer: literalAt },
    { name: "formula", level: "inline", start: (source) => source.indexOf("$"), tokenizer: formulaAt },
    {
      name: "displayed formula",
      level: "block",
      start: (source) => source.split("\n\n", 1)[0].search(NEXT_DISPLAYED_BLOCK),
      tokenizer: (source) => displayedFormula(DISPLAYED_BLOCK.exec(source)),
    },
  ],
});

/** @param {string} text */
export const parse = (text) => parser.lexer(text);
