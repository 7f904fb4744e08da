"""The graph while it is being recorded. The names follow src/model/graph.h."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]
Note = str | tuple[str, str]  # a caution, or a sentence with its code of src/base/notes.h

SCANS = {"selective_scan", "chunk_scan", "delta_rule"}
PRODUCTS = {"linear", "conv", "matmul", "attention", "recurrent", "indexer"}


def default_note(key: str, sentence: str) -> Note:
    return sentence, f"default:{key}"


@dataclass(eq=False)
class Weight:
    name: str
    shape: Shape
    frozen: bool
    active_share: float = 1
    is_linear: bool = False

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Region:
    """One call of a repeated layer, or of a checkpointed function."""

    name: str
    checkpointed: bool = False


@dataclass(eq=False)
class Op:
    kind: str
    shape: Shape
    inputs: list["Op"]
    weights: list[Weight]
    attributes: dict[str, Any]  # written to the trace as they are
    module: str
    name: str
    region: Region | None
    batched: bool
    from_data: bool
    geometry: dict[str, Any] = field(default_factory=dict)  # a window's padding and the like


@dataclass
class Graph:
    ops: list[Op]  # each after its inputs
    weights: list[Weight]
    outputs: list[Op]  # the main one first
    notes: list[Note]


def ancestors(ops: Iterable[Op], through: Callable[[Op], bool] = lambda op: True) -> set[Op]:
    """The operators and all that feed them, looking no further than those that fail `through`."""
    found: set[Op] = set()
    waiting = list(ops)
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            if through(op):
                waiting += op.inputs
    return found
