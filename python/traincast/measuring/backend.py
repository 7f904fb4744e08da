"""What a replica needs from a framework. Shapes leave out the batch; axes count it as 0."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

Shape = tuple[int, ...]
Op = dict[str, Any]
Function = Callable[..., Any]

DROPOUT_RATE = 0.1
LEARNING_RATE = 1e-6  # random targets teach nothing, and larger steps would only make deep models diverge


class UnsupportedError(Exception):
    """The job is sound, but cannot be timed here."""


@dataclass(frozen=True)
class Window:
    """A convolution or a pool, channels first. `padding` is the total along each axis."""

    source: Shape
    target: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    groups: int
    transposed: bool

    @classmethod
    def between(cls, op: Op, source: Shape, target: Shape) -> "Window":
        """The least padding that gives the target. A dilated window gives more, which is cut afterwards."""
        kernel, stride = tuple(op["kernel"]), tuple(op["stride"])
        sides = source[-len(kernel) :]
        source = (math.prod(source[: -len(kernel)]), *sides)
        wanted = target[1:] if len(target) == len(source) else (1,) * len(kernel)
        padding, made = [], []
        for side, size, step, out in zip(sides, kernel, stride, wanted, strict=True):
            if op["transposed"]:
                padding.append(0)
                made.append((side - 1) * step + size)
            else:
                padding.append(max(0, (out - 1) * step + size - side))
                made.append((side + padding[-1] - size) // step + 1)
        channels = target[0] if op["kind"] == "conv" else source[0]
        return cls(
            source, (channels, *made), kernel, stride, tuple(padding), op["groups"] or 1, op["transposed"]
        )

    def gives_target(self, each_side: Shape) -> bool:
        sizes = zip(self.source[1:], each_side, self.kernel, self.stride, strict=True)
        return (
            tuple((side + 2 * pad - size) // step + 1 for side, pad, size, step in sizes) == self.target[1:]
        )

    @property
    def is_global(self) -> bool:
        return self.kernel == self.source[1:] and not any(self.padding)


class Backend(Protocol):
    """Each method returns a function of tensors."""

    channels_last: bool

    def freeze(self, layer: Function) -> None: ...
    def constant(self, shape: Shape, integer: bool, trained: bool) -> Function: ...
    def linear(self, inputs: int, outputs: int, bias: bool, tied: Function | None) -> Function: ...
    def conv(self, window: Window, bias: bool) -> Function: ...
    def pool(self, window: Window, maximum: bool) -> Function: ...
    def recurrent(self, cell: str, inputs: int, units: int, biases: int) -> Function: ...
    def embedding(self, rows: int, width: int) -> Function: ...
    def norm(self, kind: str, shape: Shape, spatial: bool, weights: int) -> Function: ...
    def attention(self, causal: bool, dropout: bool) -> Function: ...
    def activation(self, name: str) -> Function: ...
    def softmax(self, spatial: bool) -> Function: ...
    def dropout(self) -> Function: ...
    def rotary(self) -> Function: ...
    def matmul(self) -> Function: ...
    def combine(self, multiplies: bool) -> Function: ...
    def scale(self) -> Function: ...
    def mean(self, axis: int) -> Function: ...
    def concatenate(self, axis: int) -> Function: ...
    def reshape(self, shape: Shape) -> Function: ...
    def resize(self, have: Shape, want: Shape) -> Function: ...
    def copy(self) -> Function: ...
    def to_batch(self) -> Function: ...
    def attach(self) -> Function: ...
