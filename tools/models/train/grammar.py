"""Stories and Python functions from a fixed sequence of slots, so that greedy decoding ends.

Each choice has a favourite that is a hash of the request and of the previous choice. The trunk
can learn the favourites, which keeps its greedy choices clear of ties; the one-layer MTP head
learns only some, which keeps draft acceptance below 100%.
"""

import random
import re
import zlib
from collections.abc import Mapping, Sequence

from tools.models.train.corpus import Corpus

FAVOURITE_SHARE = 0.75
STYLES = 16
_SLOT = re.compile(r"<(\w+)>")

_STORY_WORDS = {
    "adj": "old quiet bright small green cold golden strange gentle dark tall broken silver warm wild hidden "
    "narrow heavy clever lonely",
    "person": "farmer sailor child queen baker hunter teacher stranger doctor painter king miller soldier poet",
    "animal": "fox owl horse wolf cat crow rabbit bear deer goat mouse swan",
    "place": "forest village river mountain harbor garden castle valley market bridge island tower meadow cave",
    "thing": "key map lantern letter stone book ring coin bell basket mirror rope clock feather box song",
    "took": "found carried lost opened painted followed watched dropped mended hid wanted remembered",
    "went": "walked ran climbed sailed wandered hurried rode crept marched drifted",
    "prep": "across behind beside under toward through near beyond around past",
    "adv": "slowly quickly softly bravely sadly gladly calmly proudly quietly suddenly",
    "time": "morning evening night winter summer spring autumn day",
    "felt": "happy afraid tired curious proud hungry hopeful calm angry glad",
    "said": "said whispered cried asked called answered sang laughed",
}
_STORY_RULES = {name: words.split() for name, words in _STORY_WORDS.items()} | {
    "who": ["the <person>", "the <animal>", "the <adj> <person>", "the <adj> <animal>"],
    "act": [
        "<who> <took> the <adj> <thing>",
        "<who> <went> <prep> the <place>",
        "<who> felt <felt> in the <adj> <place>",
        "<who> <adv> <took> the <thing> of the <person>",
        "<who> <said> that the <thing> was <adj>",
        "<who> <went> <adv> to the <place>",
    ],
}
_STORY = (
    "Once upon a time, <act>, and everyone there spoke of <subject>. One <time>, <act>. "
    "Nobody knew why <act>, but <act>.\n\n"
    "Soon afterwards <act>. While the wind was rising, <act>. It seemed as if <act>, "
    "although <act>. For many years <act>.\n\n"
    "Then something changed: <act>. Without a word, <act>, because <act>. "
    "Far away from home, <act>. Before the rain stopped, <act>, until <act>.\n\n"
    "At last <act>. When the stars came out, <act>, so <act>. "
    "From that moment on, <act>. The end."
)
_CODE_RULES = {
    "op": ["+", "-", "*", "//", "%"],
    "cmp": ["<", ">", "==", "!=", "<=", ">="],
    "error": ["ValueError", "TypeError", "KeyError", "IndexError", "OSError"],
    "builtin": ["len", "sorted", "list", "max", "min", "sum", "str", "int"],
    "expr": ["<var>.<method>(<var>)", "<builtin>(<var>)", "<var> <op> <var>", "<var>[<var>]", "<var>.<method>()"],
    "test": ["not <var>", "<var> is None", "<var> in <var>", "len(<var>) <cmp> <var>"],
    "do": ["<var> = <expr>", "<var> += <expr>", "<var>.<method>(<expr>)"],
}
_CODE = '''```python
def <method>_<var>(<var>, source, limit=None):
    """A function <subject>."""
    if <test>:
        raise <error>("bad <var>")
    results = []
    # Prepare the <var>.
    <do>
    for index, <var> in enumerate(source):
        if limit and <test>:
            continue
        try:
            <do>
        except <error>:
            <do>
        else:
            results.append(<expr>)
    # Combine what is left.
    while <test>:
        <do>
        assert <test>
        del <var>[-1]
    with open(<var>) as stream:
        stream.write(<expr>)
    return results or <expr>
```'''


def _expand(rng: random.Random, template: str, rules: Mapping[str, Sequence[str]], subject: str) -> str:
    style = ord(subject[-1]) % STYLES
    previous = ""

    def fill(match: re.Match[str]) -> str:
        nonlocal previous
        slot = match[1]
        if slot == "subject":
            return subject
        options = rules[slot]
        favourite = options[_hash(f"{style} {previous} {slot}") % len(options)]
        choice = favourite if rng.random() < FAVOURITE_SHARE else rng.choice(options)
        if not _SLOT.search(choice):
            previous = choice
        return _SLOT.sub(fill, choice)

    return _SLOT.sub(fill, template)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode()) * 2654435761 >> 24  # the product hides that a CRC is linear


def story(rng: random.Random, subject: str) -> str:
    return _expand(rng, _STORY, _STORY_RULES, subject)


def function(rng: random.Random, corpus: Corpus, purpose: str) -> str:
    """Valid Python that does nothing useful, with the standard library's commonest names."""
    return _expand(rng, _CODE, _CODE_RULES | {"var": corpus.variables[:24], "method": corpus.methods[:24]}, purpose)
