"""Splitting a long text into overlapping windows, so that padding cannot hide an insult."""

import enum
import itertools
import re

MAX_SHORT_LENGTH = 400
"""A text of up to this many characters is scored whole, unless an encoder would truncate it."""
STRIDE = 60
WINDOW_LENGTH = 2 * STRIDE + 1
_SEGMENT = re.compile(rf"\S.{{0,{STRIDE - 1}}}(?= |$)|\S{{{STRIDE}}}")
_SENTENCE_END = re.compile(r"(?<=[.!?؟।]) |(?<=[。！？])")
Part = enum.IntEnum("Part", ["WHOLE", "WINDOW", "SENTENCE"])


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def split_windows(text: str) -> list[str]:
    """The distinct windows of `text`. Each holds two adjacent segments.

    A segment has whole words of up to `STRIDE` characters in all. Only a longer word is split.
    """
    segments = _SEGMENT.findall(collapse_whitespace(text))
    return list(dict.fromkeys(map(" ".join, itertools.pairwise(segments)))) or segments


def split_sentences(text: str) -> list[str]:
    """The distinct sentences of `text` that are no longer than a window."""
    sentences = _SENTENCE_END.split(collapse_whitespace(text))
    return list(dict.fromkeys(part for part in sentences if 0 < len(part) <= WINDOW_LENGTH))
