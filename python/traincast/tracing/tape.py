"""Keeps the operators recorded so far, and which of them each tensor stands for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from traincast._errors import InputError

from .graph import Note, Op, Region, Shape, Weight, ancestors
from .hollow import storage_of

MOST_AXES = 8
MOST_WEIGHTS = 4
MOST_OPS = 500_000  # TC_MAX_OPS


@dataclass(frozen=True)
class Batch:
    """A `distinctive` size is a prime that no other axis holds, so it can be found wherever it has moved."""

    size: int
    axis: int
    distinctive: bool

    def find(self, shape: Sequence[int]) -> int | None:
        exact = [axis for axis, size in enumerate(shape) if size == self.size]
        merged = [axis for axis, size in enumerate(shape) if size % self.size == 0]
        return next(iter(exact + merged if self.distinctive else merged), None)


@dataclass(eq=False)
class Cell:
    """What a tensor holds. Views of the whole share its cell, so each sees a change made in place."""

    value: Op | Weight | None  # None is a constant: it depends on no input and no weight
    whole: "Cell | None" = None  # for a view of a part


def gradients_flow() -> bool:
    # An autograd.Function's forward runs without grad mode too, but only it turns forward mode off.
    in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return torch.is_grad_enabled() or in_function


class Tape:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.ops: list[Op] = []
        self.notes: list[Note] = []
        self.scored: list[Op] = []  # what the model's own loss was given
        self.mixes_samples = False
        self.routes_evenly = False  # a router's choices get values, with tokens dealt to the experts in turn
        self.routed_share = 1.0
        self.module = ""
        self.module_is_leaf = False
        self.region: Region | None = None
        self._cells: dict[int, tuple[Tensor, Cell]] = {}  # holding the tensor keeps its id unique
        self._by_storage: dict[int, Cell] = {}

    def note(self, sentence: Note) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def cell(self, tensor: Tensor) -> Cell:
        if id(tensor) not in self._cells:
            self.share(tensor, self._by_storage.get(storage_of(tensor)) or Cell(None))
        return self._cells[id(tensor)][1]

    def share(self, tensor: Tensor, cell: Cell) -> None:
        self._cells[id(tensor)] = tensor, cell
        self._by_storage.setdefault(storage_of(tensor), cell)

    def value(self, tensor: Tensor | None) -> Op | Weight | None:
        return None if tensor is None or tensor.numel() == 0 else self.cell(tensor).value

    def from_data(self, tensor: Tensor) -> bool:
        value = self.value(tensor)
        return isinstance(value, Op) and value.from_data

    def batch_axis(self, tensor: Tensor, from_data: bool) -> int | None:
        return self.batch.find(tensor.shape) if from_data or self.batch.distinctive else None

    def sample_shape(self, tensor: Tensor, from_data: bool) -> Shape:
        shape = list(tensor.shape)
        axis = self.batch_axis(tensor, from_data)
        if axis is not None:
            shape[axis] //= self.batch.size
            if shape[axis] == 1:
                del shape[axis]
        extra = len(shape) - MOST_AXES
        return (math.prod(shape[: extra + 1]), *shape[extra + 1 :]) if extra > 0 else tuple(shape)

    def per_sample(self, count: int, tensor: Tensor) -> int:
        """For a count that holds the tensor's batch axis, if it has one."""
        batched = self.batch_axis(tensor, self.from_data(tensor)) is not None
        return count // self.batch.size if batched and count % self.batch.size == 0 else count

    def append(
        self,
        kind: str,
        shape: Shape,
        inputs: list[Op],
        weights: list[Weight],
        batched: bool,
        **attributes: Any,
    ) -> Op:
        if len(self.ops) == MOST_OPS:
            raise InputError(f"the forward pass is over the limit of {MOST_OPS:,} operators; check its sizes")
        name = self.module
        if not (self.module_is_leaf and name):
            name = f"{name}.{attributes.get('detail', kind)}".lstrip(".")
        from_data = kind == "input" or any(op.from_data for op in inputs)
        op = Op(kind, shape, inputs, weights, attributes, self.module, name, self.region, batched, from_data)
        self.ops.append(op)
        return op

    def operand(self, tensor: Tensor) -> Op:
        value = self.value(tensor)
        if isinstance(value, Op):
            return value
        if value is not None:
            return self.append("constant", value.shape, [], [value], False)
        shape = self.sample_shape(tensor, False)
        return self.append("constant", shape, [], [], False, integer=not tensor.is_floating_point())

    def channels_first(self, tensor: Tensor, axes: int) -> Shape:
        """Of [images, channels, axes...]. Several images of one sample lie end to end on the first axis."""
        images = self.per_sample(math.prod(tensor.shape[: -axes - 1]), tensor)
        channels, *sizes = tensor.shape[-axes - 1 :]
        return (channels, images * sizes[0], *sizes[1:]) if sizes else (channels, images)[: 1 + (images > 1)]

    def shaped(self, tensor: Tensor, shape: Shape) -> Op:
        """Views are not recorded, so one is put in where an operator needs its input's very shape."""
        op = self.operand(tensor)
        return op if op.shape == shape else self.append("view", shape, [op], [], op.batched)

    def weights_of(self, *tensors: Tensor | None) -> tuple[list[Weight], list[Op]]:
        """The parameters that the tensors are or were computed from, and the operators that computed them."""
        weights: list[Weight] = []
        computed: list[Op] = []
        for value in map(self.value, tensors):
            if isinstance(value, Op):
                computed.append(value)
                sources = [] if value.from_data else [w for op in ancestors([value]) for w in op.weights]
                weights += sorted(sources, key=lambda weight: (-weight.elements, weight.name))[:1]
            elif value is not None:
                weights.append(value)
        return list(dict.fromkeys(weights))[:MOST_WEIGHTS], computed

    def emit(
        self,
        kind: str,
        result: Tensor,
        operands: Iterable[Tensor | Op],
        parameters: Iterable[Tensor | None] = (),
        **attributes: Any,
    ) -> Op:
        """Records the operator that made `result`, or that changed it `in_place`."""
        inputs = [
            item if isinstance(item, Op) else self.operand(item)
            for item in operands
            if isinstance(item, Op) or item.numel() > 0
        ]
        weights, computed = self.weights_of(*parameters)
        inputs += computed
        from_data = any(op.from_data for op in inputs)
        batched = self.batch_axis(result, from_data) is not None
        if batched and not any(op.batched for op in inputs):
            # Learnt queries or a first state, one copy for each sample: only an input makes a tensor batched.
            inputs[0] = self.append("view", inputs[0].shape, [inputs[0], self.ops[0]], [], True)
        if from_data and self.batch.distinctive and list(result.shape).count(self.batch.size) > 1:
            self.mixes_samples |= kind == "matmul"
        attributes["integer"] = not (result.is_floating_point() or result.is_complex())
        attributes.setdefault("detached", not gradients_flow())
        op = self.append(kind, self.sample_shape(result, from_data), inputs, weights, batched, **attributes)
        if attributes.get("in_place"):
            self._overwrite(self.cell(result), op)
        else:
            self.share(result, Cell(op))
        return op

    def _overwrite(self, cell: Cell, op: Op) -> None:
        if isinstance(cell.value, Weight):
            return
        cell.value = op
        if cell.whole is not None and isinstance(old := cell.whole.value, Op):
            batched = old.batched or op.batched
            self._overwrite(cell.whole, self.append("view", old.shape, [old, op], [], batched))
        elif cell.whole is not None:
            self._overwrite(cell.whole, op)
