"""A small byte-level vocabulary with each family's special tokens."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np
from gguf import TokenType
from numpy.typing import NDArray

WORDS = """
the of and to in is you that it for on are as with they at be this have from or one had by
but not what all were we when your can there use an each which do how their if will up other
about out many then them these so some would make like into time has look two more write go
see number no way could people my than first water been call who its now find long down day
did get come made may part over new sound take only little work know place year live back
give most very after thing our just name good think say great where help through much before
line right mean old any same tell follow want show also around form three small set put end
does another well large must big even such because turn here why ask read need different home
move try kind hand again change off play air away house point page letter answer found study
still learn should world file code test function tool parameter type string object value
system user assistant model result error return description required message final analysis
""".split()
OTHER_PIECES = ["\n\n", "    ", "user", "assistant", "system", "model", "final", '":', '",', '{"']


@dataclass(frozen=True)
class Family:
    """A family's chat template and the special tokens that it needs, separated by spaces."""

    pre_tokenizer: str
    template: Path
    bos: str
    eos: str
    control: str  # Hidden when detokenized.
    visible: str  # Kept when detokenized, for the chat parser to read.
    add_bos: bool = False
    forced: str = ""  # Each of these tokens is always followed by the next.


EMITTED = {"words": rb" [a-z]+", "few": rb" (water|people|number|time|day|way)", "printable": rb"[ -~\n]+"}
_TEMPLATES = Path(__file__).with_name("templates")
_CHATML = Family(
    "qwen2",
    template=Path(__file__).with_name("train") / "chat_template.jinja",
    bos="<|endoftext|>",
    eos="<|im_end|>",
    control="<|im_start|> <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>",
    visible="<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>",
)
FAMILIES = {
    "qwen3": _CHATML,
    "qwen3next": _CHATML,
    "qwen35": replace(_CHATML, pre_tokenizer="qwen35"),
    "qwen35moe": replace(_CHATML, pre_tokenizer="qwen35"),
    "jamba": replace(_CHATML, template=_TEMPLATES / "jamba_style.jinja", bos="<|startoftext|>", add_bos=True),
    "gemma4": Family(
        "qwen2",
        template=_TEMPLATES / "gemma4_style.jinja",
        bos="<bos>",
        eos="<turn|>",
        control="<eos> <|turn> <|tool> <tool|> <|think|> <|image> <image|> <|image|> <|audio|> <|video|>",
        visible='<|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|>',
        add_bos=True,
    ),
    "gpt-oss": Family(
        "gpt-4o",
        template=_TEMPLATES / "harmony_style.jinja",
        bos="<|startoftext|>",
        eos="<|return|>",
        control="<|endoftext|> <|call|> <|end|>",
        visible="<|start|> <|channel|> <|message|> <|constrain|>",
        forced="assistant <|channel|> final <|message|>",
    ),
}


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    types: list[TokenType]
    merges: list[str]
    emitted: NDArray[np.bool_]  # The tokens that the model may generate.
    forced: list[int]


def learn_merges(pieces: list[str]) -> list[tuple[bytes, bytes]]:
    """Run byte-pair encoding until each of the pieces is a single token."""
    words = [[bytes([byte]) for byte in piece.encode()] for piece in pieces]
    merges = []
    while counts := Counter(pair for word in words for pair in pairwise(word)):
        left, right = counts.most_common(1)[0][0]
        merges.append((left, right))
        for word in words:
            for i in range(len(word) - 1):
                if word[i : i + 2] == [left, right]:
                    word[i : i + 2] = [left + right]
    return merges


def spell(piece: bytes) -> str:
    """Spell bytes in the alphabet of byte-level vocabularies, which has no blanks."""
    blanks = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + blanks.index(b) if b in blanks else b) for b in piece)


def build_vocabulary(family: Family, size: int, emit: str, allow_eos: bool) -> Vocabulary:
    merges = learn_merges([f" {word}" for word in WORDS] + OTHER_PIECES)
    pieces = [bytes([byte]) for byte in range(256)]
    pieces += dict.fromkeys(left + right for left, right in merges)

    entries = {spell(piece): TokenType.NORMAL for piece in pieces}
    entries |= dict.fromkeys([family.bos, family.eos, *family.control.split()], TokenType.CONTROL)
    entries |= dict.fromkeys(family.visible.split(), TokenType.USER_DEFINED)
    entries |= {f"[PAD{i}]": TokenType.UNUSED for i in range(len(entries), size)}
    tokens = list(entries)

    emitted = np.zeros(len(tokens), dtype=np.bool_)
    emitted[: len(pieces)] = [re.fullmatch(EMITTED[emit], piece) is not None for piece in pieces]
    emitted[tokens.index(family.eos)] = allow_eos
    spelled = [f"{spell(left)} {spell(right)}" for left, right in merges]
    forced = [tokens.index(token) for token in family.forced.split()]
    return Vocabulary(tokens, list(entries.values()), spelled, emitted, forced)


def add_tokenizer(meta: gguf.GGUFWriter, family: Family, vocabulary: Vocabulary) -> None:
    meta.add_tokenizer_model("gpt2")
    meta.add_tokenizer_pre(family.pre_tokenizer)
    meta.add_token_list(vocabulary.tokens)
    meta.add_token_types([int(kind) for kind in vocabulary.types])
    meta.add_token_merges(vocabulary.merges)
    meta.add_bos_token_id(vocabulary.tokens.index(family.bos))
    meta.add_eos_token_id(vocabulary.tokens.index(family.eos))
    meta.add_add_bos_token(family.add_bos)
