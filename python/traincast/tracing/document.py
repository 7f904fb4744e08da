"""Writes a graph in the trace format of docs/models.md, storing each run of identical layers once."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from .graph import Graph, Op, Region, Weight

FORMAT_VERSION = 1


@dataclass
class Run:
    """Consecutive operators of one region, with the runs that repeat them."""

    region: Region | None
    ops: list[Op]
    repeat: int = 1
    shares_weights: bool = False
    last_name: str = ""

    def name_of(self, op: Op) -> str:
        prefix = self.region.name if self.region else ""
        return op.name.removeprefix(f"{prefix}.")


class Folder:
    def __init__(self, graph: Graph) -> None:
        self.runs = [Run(region, list(ops)) for region, ops in groupby(graph.ops, lambda op: op.region)]
        self.stored: dict[Op | Weight, Op | Weight] = {}  # from a repeat's to the first run's
        self._users: dict[Op | Weight, set[int]] = defaultdict(set)
        for at, run in enumerate(self.runs):
            for op in run.ops:
                used: list[Op | Weight] = [*op.inputs, *op.weights]
                for each in used:
                    self._users[each].add(at)

    def _pair(self, at: int) -> dict[Op | Weight, Op | Weight] | None:
        """Each operator and weight of a run with its twin in the run before, if the two are alike."""
        before, run = self.runs[at - 1], self.runs[at]
        if not before.region or not run.region or before.region.checkpointed != run.region.checkpointed:
            return None
        if len(before.ops) != len(run.ops) or any(max(self._users[op], default=0) > at for op in before.ops):
            return None
        twins: dict[Op | Weight, Op | Weight] = dict(zip(run.ops, before.ops, strict=True))
        earlier = set(before.ops)

        def same_input(old: Op, new: Op) -> bool:
            follows = new in earlier and old not in earlier and new.shape == old.shape
            return twins.get(new, new) is old or (follows and new.batched == old.batched)

        def same_weight(old: Weight, new: Weight) -> bool:
            private = self._users[old] == {at - 1} and self._users[new] == {at}
            alike = (old.shape, old.frozen) == (new.shape, new.frozen)
            return twins.setdefault(new, old) is old and (old is new or (private and alike))

        def outline(of: Run, op: Op) -> Any:
            return (
                op.kind,
                op.shape,
                op.attributes,
                op.batched,
                of.name_of(op),
                len(op.inputs),
                len(op.weights),
            )

        alike = all(
            outline(before, old) == outline(run, new)
            and all(map(same_input, old.inputs, new.inputs))
            and all(map(same_weight, old.weights, new.weights))
            for old, new in zip(before.ops, run.ops, strict=True)
        )
        return twins if alike else None

    def fold(self) -> list[Run]:
        folded = self.runs[:1]
        for at, run in enumerate(self.runs[1:], 1):
            twins, first = self._pair(at) or {}, folded[-1]
            sharing = {new is old for new, old in twins.items() if isinstance(new, Weight)}
            if (
                twins
                and run.region
                and len(sharing) < 2
                and (first.repeat == 1 or first.shares_weights == any(sharing))
            ):
                self.stored.update({new: self.stored.get(old, old) for new, old in twins.items()})
                first.repeat, first.shares_weights, first.last_name = (
                    first.repeat + 1,
                    any(sharing),
                    run.region.name,
                )
            else:
                folded.append(run)
        return folded


def _without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    ones = {"groups", "repeat", "active_share"}
    return {
        key: value
        for key, value in fields.items()
        if (value or key in ("shape", "input")) and not (key in ones and value == 1)
    }


def _block_name(run: Run) -> str:
    """Repeats from layers.0 to layers.11 are named layers.0-11."""
    name = run.region.name if run.region else ""
    return (
        name
        if run.last_name in ("", name)
        else f"{name}-{re.split(r'[^0-9]', run.last_name)[-1] or run.last_name}"
    )


def _place_of_block(run: Run) -> dict[str, Any]:
    path, _, index = run.region.name.rpartition(".") if run.region else ("", "", "")
    return {"path": path, "first_index": int(index)} if index.isdecimal() else {}


def _place_of_idle(weight: Weight) -> dict[str, Any]:
    """An adapter may still be put on a module that this pass does not run."""
    features = {"in_features": weight.shape[1], "out_features": weight.shape[0]} if weight.is_linear else {}
    return {"module": weight.name.rpartition(".")[0] or weight.name, **features}


def write_blocks(graph: Graph) -> list[dict[str, Any]]:
    folder = Folder(graph)
    used = {weight for op in graph.ops for weight in op.weights}
    op_numbers: dict[Op | Weight, int] = {}
    weight_numbers: dict[Op | Weight, int] = {}

    def declare(weights: list[Weight]) -> list[dict[str, Any]]:
        new = [w for w in dict.fromkeys(weights) if folder.stored.get(w, w) not in weight_numbers]
        weight_numbers.update({weight: len(weight_numbers) + at for at, weight in enumerate(new)})
        return [
            _without_defaults({"shape": list(w.shape), "frozen": w.frozen, "active_share": w.active_share})
            | ({} if w in used else _place_of_idle(w))
            for w in new
        ]

    def write(run: Run, op: Op) -> dict[str, Any]:
        op_numbers[op] = len(op_numbers)
        return _without_defaults(
            {
                "kind": op.kind,
                "name": run.name_of(op),
                "shape": list(op.shape),
                "inputs": [op_numbers[folder.stored.get(x, x)] for x in op.inputs],
                "weights": [weight_numbers[weight] for weight in op.weights],
                "unbatched": not op.batched and any(x.batched for x in op.inputs),
                **op.attributes,
            }
        )

    unused = declare([weight for weight in graph.weights if weight not in used])
    blocks = [
        _without_defaults(
            {
                "name": _block_name(run),
                **_place_of_block(run),
                "repeat": run.repeat,
                "layer": run.region is not None,
                "checkpointed": run.region and run.region.checkpointed,
                "shares_weights": run.shares_weights,
                "weights": declare([weight for op in run.ops for weight in op.weights]),
                "ops": [write(run, op) for op in run.ops],
            }
        )
        for run in folder.fold()
    ]
    blocks[0]["weights"] = unused + blocks[0].get("weights", [])
    return blocks


def _tokens(graph: Graph) -> int:
    first = graph.ops[0]
    if len(first.shape) == 1:
        return first.shape[0] if first.attributes.get("integer") else 0
    lengths = {op.attributes.get(key) for op in graph.ops for key in ("steps", "queries")}
    return first.shape[0] if len(first.shape) == 2 and first.shape[0] in lengths else 0


def write_document(graph: Graph, name: str) -> dict[str, Any]:
    blocks = write_blocks(graph)
    first = graph.ops[0]
    head = next((op for op in graph.ops if op.attributes.get("head")), None)
    return _without_defaults(
        {
            "traincast_trace": FORMAT_VERSION,
            "name": name,
            "input": list(first.shape),
            "tokens": _tokens(graph),
            "classes": head and head.shape[-1],
            "notes": graph.notes,
            "blocks": blocks,
        }
    )
