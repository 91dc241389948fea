"""How the web page draws a reply: Markdown, code and formulas."""

import json

from playwright.sync_api import expect

from ..harness import PICO, ROOT, chat, serve, user
from .browser import PHONE, answers, ask, button, is_too_wide, pasted, questions, visit

TRUE_TO_THE_LETTER = r"2*3*4 is in __init__.py under C:\Users\_x\.config, for $5 and $10."
HTML = '<script>window.ran = 1</script><img src="nowhere.png" onerror="window.ran = 1"><b>raw</b>'
MARKDOWN = f"""# Title

Some **bold** text, `a < b &amp; c`, 1 &lt; 2 and é€.

- [x] done
- plain
  1. nested

| name | size |
|---|--:|
| fox | 3 |
| one<br>two | $x^2$ |

{TRUE_TO_THE_LETTER}

```html
{HTML}
```

{HTML}

Inline {HTML} too.

![a cat](https://pictures.invalid/cat.png) ![own](icon.svg) [site](https://site.invalid/?a=1&amp;b=2)
[run](javascript:window.ran=1) [near](v1/models)
"""
AS_WRITTEN = [
    "2*3*4 and 2**3**4, x**2 + y**2, 2*x + 3*y, (a+b)*(c+d)*e, 2*π*r and 3 * 4 * 5",
    "__init__.py calls __main__ and obj.__dict__, with snake_case_names in docs/_build_/",
    'COUNT(*) and SUM(*) of src/**/*.js, lib/**/*.ts, a/*.c, b/*.h, "*" and "*"',
    r"C:\Users\_x\.config, D:\Program Files\_old\(1), \\server\share\$x, ..\_up, %APPDATA%\.cache and C:\temp\*.txt",
    r"dir\.git matches \d+\.\d+ and a \\ b",
    "20~30 or 40~50",
    "$5 and $10, $5-$10, $5/$6, US$5 or US$6, 5$ or 6$, 5 $ and 6 $, from $5 to 10$, $$ or $$$",
    "$HOME/$USER and ${HOME}/${USER}, $PATH:$HOME",
    r"$\frac{1}{$ and $$\nosuch{x}$$",
    r"$$\begin{alignedat}{2000}a\end{alignedat}$$ and $\def\a{b}\a$",
    "p = &param; for *.js,*.ts",
    "Vec<T> and <b>raw</b>",
    "[Note]: important",
    "[1]: https://site.invalid/source",
]
# For each text: the elements, and their texts.
MARKED_UP = {
    "*one* **two** _three_ __four five__ ~~six~~": ("em, strong, del", ["one", "two", "three", "four five", "six"]),
    "**2*3*4** and *2*3 is six*": ("em, strong", ["2*3*4", "2*3 is six"]),
    "这是**重点**内容, **H**yper**T**ext, **yes**/**no**, (**.env**)": (
        "strong",
        ["重点", "H", "T", "yes", "no", ".env"],
    ),
    r"**C:\Users\_x** and \*stars\* in snake\_case for \$5 \[1\]": (
        "p",
        [r"C:\Users\_x and *stars* in snake_case for $5 [1]"],
    ),
    "| a | b |\n|-|-|\n| `x | y` | z |\n| 1 | 2 | 3 |\n|$5|$6|": ("td", ["x | y", "z", "1", "2 | 3", "$5", "$6"]),
    r"$a_1 * b_1 * c$, \(x^*\), $ y^2 $, the $n$th, $2 + 2$ and $50%$ for $5": (
        "annotation",
        ["a_1 * b_1 * c", "x^*", " y^2 ", "n", "2 + 2", r"50\%"],
    ),
    "So\n$$\na\n+ b\n=\nc\n$$\nand\n\\[\nd \\\\\n- e\n\\]": (
        ".katex-display annotation",
        ["\na\n+ b\n=\nc\n", "\nd \\\\\n- e\n"],
    ),
    "1. First\n   $$\n   a\n   - b\n   $$\n2. Then $$c$$\n\n```math\nd\n```": (
        ".katex-display annotation",
        ["\na\n- b\n", "c", "d"],
    ),
    "| a | b |\n|-|-|\n| $|x|$ | y |": ("td annotation, td:last-child", ["|x|", "y"]),
    r"$$a % b$$ $$\begin{alignedat}{1}c\end{alignedat}$$": (
        "annotation",
        [r"a \% b", r"\begin{alignedat}{1}c\end{alignedat}"],
    ),
    "2024. One\n1999. Two\n\nThen\n\n1. a\n1. b": ("[value='1999'], li:not([value])", ["Two", "a", "b"]),
    "[1]: https://one.invalid\n\n[1]: https://two.invalid": (
        "p",
        ["[1]: https://one.invalid", "1: https://two.invalid"],
    ),
    "`$x$` and\n```\n$$y$$\n```": ("code, pre, .katex", ["$x$", "$$y$$"]),
    r"$\href{https://site.invalid}{a} \includegraphics{icon.svg} \htmlId{send}{b}$": ("a, img, [id]", []),
    "```Python\ndef f(): return 'x'\n```": ("[data-token~=keyword]", ["def", "return"]),
    "```c++\nint a;\n```\n```constructor\nint b;\n```\n```extend\nint c;\n```": ("[data-token~=keyword]", ["int"]),
}
# Draws each text as it would stream in, and gives the texts of the elements that the selector finds.
DRAW = """async (cases) => {
    const {MarkdownView} = await import("./markdown.js");
    return cases.map(([text, selector]) => {
        const view = new MarkdownView();
        for (let end = 1; end <= text.length; end++) view.show(text.slice(0, end));
        document.getElementById("messages").append(view.element);
        return [...view.element.querySelectorAll(selector)].map((found) => found.textContent);
    });
}"""


def test_markdown_is_drawn_but_html_stays_text_and_nothing_is_fetched(page, tmp_path):
    grammar = tmp_path / "reply.gbnf"
    grammar.write_text(f"root ::= {json.dumps(MARKDOWN, ensure_ascii=False)}")
    with serve(PICO, "--temp", 0, "--reasoning", "off", "--grammar-file", grammar) as server:
        visit(page, server.url("/"))
        ask(page, HTML)
        answer = answers(page)
        expect(answer.get_by_role("heading")).to_have_text("Title")
        expect(answer.locator("strong")).to_have_text("bold")
        expect(answer.locator("p").first).to_have_text("Some bold text, a < b &amp; c, 1 < 2 and é€.")
        expect(answer.get_by_role("checkbox")).to_be_checked()
        expect(answer.locator("ul ol li")).to_have_text("nested")
        expect(answer.get_by_role("cell", name="3")).to_have_css("text-align", "right")
        expect(answer.locator("pre")).to_have_text(HTML)
        expect(answer.get_by_role("cell", name="one")).to_have_js_property("innerText", "one\ntwo")
        expect(answer).to_contain_text(TRUE_TO_THE_LETTER)
        expect(answer.locator(".katex")).to_have_count(1)
        button(answer, "Copy").click()
        expect(button(answer, "Copied")).to_be_visible()
        assert pasted(page) == HTML

        expect(questions(page)).to_have_text(HTML)
        assert answer.inner_text().count(HTML) == 3
        expect(page.locator("#messages :is(script, img, b)")).to_have_count(0)
        links = answer.get_by_role("link").evaluate_all("links => links.map((link) => link.href)")
        assert links == ["https://pictures.invalid/cat.png", "https://site.invalid/?a=1&b=2"]
        page.set_viewport_size(PHONE)
        assert not is_too_wide(page)

        page.get_by_role("link", name="Cache").click()
        expect(page.locator("#requests > li")).to_have_count(1)
        chat(server, [user(HTML.replace("script", "b"))])
        expect(page.locator("#requests > li")).to_have_count(2)
        expect(page.locator("#tree")).to_contain_text("script>")
        expect(page.locator("#cache :is(script, img)")).to_have_count(0)
        assert page.evaluate("window.ran") is None


def test_a_late_link_definition_and_endless_nesting_are_drawn(page, server):
    visit(page, server.url("/"))
    draw = """async (texts) => {
        const view = new (await import("./markdown.js")).MarkdownView();
        for (const text of texts) view.show(text);
        return [view.element.querySelectorAll("a").length, view.element.textContent];
    }"""
    begun = "See [docs][1].\n\n"
    assert page.evaluate(draw, [begun, begun + "[1]: https://site.invalid"]) == [
        1,
        "See docs.[1]: https://site.invalid",
    ]
    assert page.evaluate(draw, ["> a", ">" * 20000]) == [0, ">" * 20000]


def test_arithmetic_names_paths_and_prices_keep_every_character(page, server):
    visit(page, server.url("/"))
    assert page.evaluate(DRAW, [(text, "p") for text in AS_WRITTEN]) == [[text] for text in AS_WRITTEN]


def test_markup_code_and_formulas_are_recognized(page, server):
    visit(page, server.url("/"))
    drawn = page.evaluate(DRAW, [(text, selector) for text, (selector, _) in MARKED_UP.items()])
    assert dict(zip(MARKED_UP, drawn, strict=True)) == {text: found for text, (_, found) in MARKED_UP.items()}


def test_code_has_colours_and_formulas_their_fonts_under_the_strict_policy(page, server):
    visit(page, server.url("/"))
    long_sum = " + ".join(f"x_{{{index}}}" for index in range(60))
    formulas = rf"$\vec v \in \mathbb R, \pmb a$ $$\left\{{\rule{{1em}}{{9em}}\right. \oiint {long_sum}$$"
    page.evaluate(DRAW, [(formulas, "p"), ("```js\nreturn 'text';\n```", "p")])
    colours = page.locator("pre, pre span").evaluate_all("all => all.map((each) => getComputedStyle(each).color)")
    assert len(set(colours)) == 3
    arrow = page.locator(".katex .accent svg")
    assert 0 < arrow.bounding_box()["width"] < 20
    faces = page.evaluate("async () => (await Promise.all([...document.fonts].map((face) => face.load()))).length")
    assert faces >= 20
    page.set_viewport_size(PHONE)
    assert not is_too_wide(page)


def test_each_language_keeps_its_text(page, server):
    visit(page, server.url("/"))
    languages = page.evaluate("Object.keys(Prism.languages)")
    assert {"python", "cpp", "rust", "tsx", "php", "sql", "zig"} <= set(languages)
    code = (ROOT / "web/notices.js").read_text() + HTML
    draw = """async ([languages, code]) => {
        const {codeBlock} = await import("./code.js");
        return languages.filter((language) => codeBlock(code, language).querySelector("pre").textContent !== code);
    }"""
    assert page.evaluate(draw, [languages, code]) == []
