"""Runs PyTorch code without its weights or activations.

The meta device alone is not enough: constructors and mask code read the values of small tensors. So a small
tensor that depends on no weight and no activation is really computed, and everything else is only a shape.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from traincast._errors import InputError

META = torch.device("meta")
CPU = torch.device("cpu")
MOST_KNOWN_ELEMENTS = 1 << 22
MOST_KNOWN_IDS = 1 << 25  # a batch of long sequences, whose positions and masks are often inspected
UNINITIALISED = {"empty", "empty_strided", "empty_like", "new_empty", "new_empty_strided", "empty_permuted"}
READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class DataDependence(InputError):
    """The code asked for values that only a real run has."""


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_tensors(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


def storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


def shell_of(tensor: Tensor) -> Tensor:
    """A new tensor of the same layout, with no values."""
    if tensor.layout != torch.strided:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=META)
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def mutates_first(func: Any) -> bool:
    arguments = func._schema.arguments
    return bool(arguments and arguments[0].alias_info and arguments[0].alias_info.is_write)


def _signature(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return type(value), value


def _is_small(tensor: Tensor) -> bool:
    ids = tensor.dim() <= 2 and not tensor.is_floating_point()
    return tensor.numel() <= (MOST_KNOWN_IDS if ids else MOST_KNOWN_ELEMENTS)


def _only_moves(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    to_meta = func is torch.ops.aten._to_copy.default and kwargs.get("device") == META
    return to_meta and kwargs.get("dtype") in (None, args[0].dtype)


class Hollow(TorchDispatchMode):
    """Build a model inside this mode, and its large weights take no memory."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._unknown: dict[int, Tensor] = {}  # real tensors that are not to be read, by storage
        self._shapes: dict[Any, Any] = {}  # shape functions are written in Python, and slow

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports the compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(func, args, kwargs or {})

    def forget(self, tensor: Tensor) -> None:
        if not tensor.is_meta:
            self._unknown[storage_of(tensor)] = tensor

    def knows(self, tensor: Tensor) -> bool:
        return tensor.is_cpu and storage_of(tensor) not in self._unknown

    def before_change(self, tensors: Any) -> None:
        """Called with real tensors that are about to be written to."""

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        known = all(map(self.knows, tensors_in((args, kwargs))))
        changed = args[0] if mutates_first(func) else kwargs.get("out")
        if changed is not None:
            if known and all(map(_is_small, tensors_in(changed))):
                self.before_change(changed)
                return func(*args, **kwargs)
            for tensor in tensors_in(changed):
                self.forget(tensor)
            return changed if func._schema.returns else None
        if known and _only_moves(func, args, kwargs):
            return args[0].detach()  # in a real run it is there already; a copy in each layer would add up
        reads_values = not READS_VALUES.isdisjoint(func.tags)
        if known and reads_values:
            return self._compute(func, args, kwargs)
        try:
            shells = self._infer(func, args, kwargs)
        except (RuntimeError, NotImplementedError) as error:
            if known:
                return self._compute(func, args, kwargs)
            if reads_values and not isinstance(error, IndexError):
                raise DataDependence(func.overloadpacket.__name__) from None
            raise
        is_new_weight = func.overloadpacket.__name__ in UNINITIALISED and shells.is_floating_point()
        if known and not is_new_weight and all(map(_is_small, tensors_in(shells))):
            return self._compute(func, args, kwargs)
        return shells

    def _compute(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return func(*args, **({**kwargs, "device": CPU} if "device" in kwargs else kwargs))

    def _infer(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if any(argument.name == "device" and argument.kwarg_only for argument in func._schema.arguments):
            kwargs = {**kwargs, "device": META}
        # An index that is a known mask decides the shape, so it stays as it is.
        if func is torch.ops.aten.index.Tensor and all(map(self.knows, tensors_in(args[1]))):
            return func(shell_of(args[0]), args[1])
        key = func, _signature(args), _signature(tuple(kwargs.items()))
        if key not in self._shapes:
            self._shapes[key] = func(*map_tensors(shell_of, args), **map_tensors(shell_of, kwargs))
        return map_tensors(shell_of, self._shapes[key])
