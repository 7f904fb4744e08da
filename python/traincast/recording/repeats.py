"""Stores a run that repeats once: [1, 2, 1, 2, 1, 2, 5] becomes [[3, 1, 2], 5]."""

from typing import Any

_TRIED = 48  # later occurrences of an item, as the start of the next repeat
_CUE = 4  # items that a repeat of more must start with
_LEAST_SAVED = 3
_DEEPEST = 12


def _best_repeat(text: str, start: int) -> tuple[int, int]:
    """The length and count of the repeat at `start` that saves the most."""
    best, saved = (1, 1), _LEAST_SAVED - 1
    middle = (start + len(text)) // 2
    cue, second = text[start : start + _CUE], start
    for _ in range(_TRIED):
        second = text.find(cue, max(second + 1, start + best[0] * best[1]), middle + _CUE)
        if second < 0:
            break
        size = second - start
        if text[second - 1] != text[second + size - 1 : second + size]:
            continue
        body, count = text[start:second], 1
        while text.startswith(body, start + count * size):
            count += 1
        if (count - 1) * size > saved:
            best, saved = (size, count), (count - 1) * size
    return best


def _fold(text: str, depth: int) -> list[Any]:
    folded: list[Any] = []
    start = 0
    while start < len(text):
        size, count = _best_repeat(text, start) if depth < _DEEPEST else (1, 1)
        folded.append(
            [count, *_fold(text[start : start + size], depth + 1)] if count > 1 else ord(text[start])
        )
        start += size * count
    return folded


def fold(numbers: list[int]) -> list[Any]:
    return _fold("".join(map(chr, numbers)), 0)  # as text, for its quick search
