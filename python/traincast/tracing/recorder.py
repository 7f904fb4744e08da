"""Sees each operator before PyTorch splits it for autograd, and hands it to its rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import rules
from .graph import Op
from .hollow import DataDependence, Hollow, map_tensors, shell_of, tensors_in
from .tape import Cell, Tape

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _named_arguments(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {
        argument.name: args[at] if at < len(args) else kwargs.get(argument.name, argument.default_value)
        for at, argument in enumerate(func._schema.arguments)
    }


def _is_composite(func: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE)


class Recorder(Hollow):  # type: ignore[no-untyped-call]
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape
        self._changes: list[tuple[torch.Tensor, torch.Tensor]] = []

    def before_change(self, tensors: Any) -> None:
        self._changes += [(tensor, tensor.clone()) for tensor in tensors_in(tensors)]

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Leaves the random numbers, and buffers such as a batch norm's count, as they were."""
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), torch._C._AutoDispatchBelowAutograd():
            try:
                with self:
                    yield
            finally:
                for tensor, old in reversed(self._changes):
                    tensor.copy_(old)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__.strip("_")
        if name == "rand" and all(size == 1 for size in args[0]):
            return torch.full(args[0], 0.5)  # LayerDrop and its kin take their likelier branch
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        call = rules.Call(
            func, name, _named_arguments(func, args, kwargs), lambda: self.run(func, args, kwargs)
        )
        is_constant = not any(map(self.tape.value, call.tensors))
        rule = rules.RULES.get(name) if func.namespace == "aten" and not is_constant else None
        result = rule(self.tape, call) if rule else NotImplemented
        if result is not NotImplemented:
            return result
        if rule:  # it declined, and PyTorch's own code for these wants every tensor on one device
            args = map_tensors(lambda tensor: rules.alias(self.tape, tensor, shell_of(tensor)), args)
        if _is_composite(func):
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return self._view(call, is_constant)
        if is_constant:
            return call.run()
        if torch.Tag.pointwise in func.tags:
            return rules.pointwise(self.tape, call)
        return self._unknown_operator(call)

    def _view(self, call: rules.Call, is_constant: bool) -> Any:
        if not is_constant:
            return rules.view(self.tape, call)
        results = call.run()
        for result in tensors_in(results):
            if result is not call.first:  # so that filling a part of `torch.zeros(...)` reaches the whole
                self.tape.share(result, Cell(None, whole=self.tape.cell(call.first)))
        return results

    def _unknown_operator(self, call: rules.Call) -> Any:
        name = call.func.name().removeprefix("aten::").partition(".")[0]
        try:
            result = rules.record(self.tape, call, "unknown", detail=name)
        except NotImplementedError:
            raise RuntimeError(
                f"the operator {name} cannot tell its result's shape; give it a shape function with "
                "torch.library.register_fake"
            ) from None
        if isinstance(result, bool | int | float) and any(
            isinstance(self.tape.value(t), Op) for t in call.tensors
        ):
            if not all(map(self.knows, call.tensors)):
                raise DataDependence(name)
            self.tape.note(
                "the model reads the values of its integer inputs; the trace follows the example's, "
                "or ones if only a shape was given"
            )
        return result
