"""Values on a device that holds none.

Small tensors that follow from the data (ids, masks, lengths, boxes) are really computed. Whatever follows
from a weight is unknown, and is made up when the script asks: so that it goes on as a healthy run would.
"""

import math
import sys
from typing import Any

import torch

from . import storage
from .tape import USER, owners, tape

# The most elements that are really computed. Integers steer the code, so more of them are.
MOST_FLOATS, MOST_INTEGERS = 1 << 18, 1 << 23
USUAL_FLOAT = 0.5  # finite, positive, and a valid probability

_VERDICTS = {"isnan": False, "isinf": False, "isposinf": False, "isneginf": False}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_KEEP_FILL = {"any", "all", "_to_copy", "clone", "cat", "stack", "sum", "max", "min", "amax", "amin", "index"}
# Operators that pick positions along an axis, with the argument that names it.
CHOOSERS = {"topk", "argmax", "argmin", "max", "min", "sort", "multinomial"}


def is_small(dtype: torch.dtype, elements: int) -> bool:
    return elements <= (MOST_FLOATS if dtype.is_floating_point or dtype.is_complex else MOST_INTEGERS)


def _fill_of(tensor: torch.Tensor) -> Any:
    held = storage.contents(tensor)
    if held is None or held.known:
        return on_host(tensor).flatten()[0].item() if tensor.numel() else 0
    return held.fill if held.fill is not None else USUAL_FLOAT if tensor.is_floating_point() else 1


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """Its values, shared if they are known and made up if not."""
    held = storage.contents(tensor)
    if held is None:
        return tensor
    if held.known:
        offset = int(tensor.storage_offset())
        return storage.view_of(held.real, tensor.dtype, tensor.shape, tensor.stride(), offset)
    made = torch.full(tensor.shape, _fill_of(tensor), device=storage.HOST).to(tensor.dtype)
    if held.mixed and tensor.dtype == torch.bool:
        made.view(-1)[1::2].logical_not_()
    return made


def is_made_up(tensor: torch.Tensor) -> bool:
    held = storage.contents(tensor)
    return held is not None and (held.guessed or not held.known)


def pass_on_fill(name: str, operator: Any, args: tuple[Any, ...], result: torch.Tensor) -> None:
    """So that `isfinite(loss).all()` is true and `isnan(x).any()` false, however they are spelt."""
    held, source = storage.contents(result), args[0][0] if isinstance(args[0], list) else args[0]
    assert held is not None
    if name in _VERDICTS:
        held.fill = _VERDICTS[name]
    elif name in _KEEP_FILL:
        origin = storage.contents(source)
        held.fill, held.mixed = (origin.fill, origin.mixed) if origin else (None, False)
        if held.mixed and name == "sum":
            held.fill = max(1, source.numel() // max(1, result.numel()) // 2)
    elif result.dtype == torch.bool and torch.Tag.pointwise in operator.tags:
        tensors = [a for a in args if isinstance(a, torch.Tensor)]
        samples = [torch.tensor(_fill_of(a)).to(a.dtype) if isinstance(a, torch.Tensor) else a for a in args]
        held.fill = bool(operator(*samples))
        if name in _COMPARISONS:  # `x == x` and `x != inf` spell isfinite
            held.mixed = args[0] is not args[1] and not (isinstance(args[1], float) and math.isinf(args[1]))
        else:
            held.mixed = any(getattr(storage.contents(tensor), "mixed", False) for tensor in tensors)


def choose_positions(name: str, named: dict[str, Any], shape: torch.Size) -> torch.Tensor:
    """Uniform choices, which load a mixture's experts evenly."""
    source = named["self"]
    axis = named.get("dim", -1)
    if source.dim() == 0 or source.numel() == 0:
        return torch.zeros(shape, dtype=torch.int64, device=storage.HOST)
    count = source.numel() if axis is None else source.shape[axis]
    generator = torch.Generator().manual_seed(0)
    if name not in ("topk", "sort"):
        return torch.randint(count, shape, generator=generator, device=storage.HOST)
    first = [1 if i == axis % len(shape) else size for i, size in enumerate(shape)]
    offsets = torch.arange(shape[axis], device=storage.HOST).view(
        [-1] + [1] * (len(shape) - 1 - axis % len(shape))
    )
    return (torch.randint(count, first, generator=generator, device=storage.HOST) + offsets) % count  # type: ignore[no-any-return]


class Guess(float):
    """What `.item()` gives for an unknown number. It tells when the user's code compares it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def _telling(name: str) -> Any:
    def compare(self: Guess, other: Any) -> Any:
        if owners[sys._getframe(1).f_code.co_filename] == USER:
            tape.guess("branch")
        return getattr(float, name)(self, other)

    return compare


for _name in ("__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Guess, _name, _telling(_name))
