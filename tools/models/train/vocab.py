"""Trains and applies the byte-level BPE vocabulary.

Words are merged without their leading space, and the merges that attach a space come last.
So a word splits the same way after a space as at the start of a line, but for its first token.
"""

import argparse
import json
import random
from collections import Counter
from functools import lru_cache
from pathlib import Path

import regex
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from tools.models.train.config import VOCAB_SIZE
from tools.models.train.conversations import Conversation
from tools.models.train.corpus import Corpus

CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MARKUP_TOKENS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
SPECIAL_TOKENS = CONTROL_TOKENS + MARKUP_TOKENS
SPACED_TOKENS = 1500
SPACE = "\u0120"  # a space in the byte-level alphabet

_SPECIAL = regex.compile("(" + "|".join(map(regex.escape, SPECIAL_TOKENS)) + ")")
_QWEN35_PIECES = regex.compile(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_MERGEABLE = regex.compile(r"[A-Za-z]+|[!-/:-@\[-`{-~]+|^\s\s+$")
_BYTE_LEVEL = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def _spell(piece: str) -> str:
    return _BYTE_LEVEL.pre_tokenize_str(piece)[0][0]


class Vocab:
    def __init__(self, tokens: list[str], merges: list[tuple[str, str]]) -> None:
        self.tokens, self.merges = tokens, merges
        self.ids = {token: i for i, token in enumerate(tokens)}
        bpe = models.BPE(self.ids, merges)
        self.encode_piece = lru_cache(1 << 18)(lambda piece: [token.id for token in bpe.tokenize(_spell(piece))])

    @classmethod
    def load(cls, path: Path) -> "Vocab":
        data = json.loads(path.read_text())
        return cls(data["tokens"], [(a, b) for a, b in data["merges"]])

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        for i, part in enumerate(_SPECIAL.split(text)):
            if i % 2:
                ids.append(self.ids[part])
            else:
                for piece in _QWEN35_PIECES.findall(part):
                    ids += self.encode_piece(piece)
        return ids

    def stems(self) -> list[int]:
        """For each token, the token that it is without its leading space."""
        return [self.ids[t[1:]] if t[0] == SPACE and t.strip(SPACE) == t[1:] != "" else i for t, i in self.ids.items()]

    def fragments(self) -> list[str]:
        """The tokens that are printable ASCII without spaces."""
        return [t for t in self.tokens if t.isascii() and t not in SPECIAL_TOKENS]


def train_vocab(texts: list[str]) -> Vocab:
    pieces = Counter(p for text in texts for part in _SPECIAL.split(text)[::2] for p in _QWEN35_PIECES.findall(part))
    runs: Counter[str] = Counter()
    for piece, count in pieces.items():
        for run in _MERGEABLE.findall(piece):
            runs[_spell(run)] += count
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE - SPACED_TOKENS - len(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((f"{run} " * count for run, count in runs.items()), trainer)
    trained = json.loads(tokenizer.to_str())["model"]
    bare = Vocab(sorted(trained["vocab"], key=trained["vocab"].get), [(a, b) for a, b in trained["merges"]])

    starts: Counter[str] = Counter()
    for piece, count in pieces.items():
        if piece[0] == " " and piece.strip() and piece.isascii():
            starts[bare.tokens[bare.encode_piece(piece)[1]]] += count
    spaced = [token for token, _ in starts.most_common(SPACED_TOKENS)]
    tokens = bare.tokens + [SPACE + token for token in spaced] + SPECIAL_TOKENS
    if len(set(tokens)) != VOCAB_SIZE:
        raise ValueError(f"the sample gave {len(set(tokens))} tokens, not {VOCAB_SIZE}")
    return Vocab(tokens, bare.merges + [(SPACE, token) for token in spaced])


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains the vocabulary.")
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    rng, corpus = random.Random(0), Corpus()
    texts = []
    for _ in range(1000):
        conversation = Conversation(rng, corpus, 2048)
        texts += [text for _ in range(6) for text, _ in conversation.exchange(2048)]
    vocab = train_vocab(texts)
    out.write_text(json.dumps({"tokens": vocab.tokens, "merges": vocab.merges}))


if __name__ == "__main__":
    main()
