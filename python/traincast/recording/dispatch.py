"""Sees every operator, forward, backward and in the optimizer, and answers for the stand-in GPU."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from . import storage, values
from .patching import Refusal
from .tape import Context, Operator, spec, tape

_SEQUENCES = (list, tuple)
_META = torch.device("meta")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

_UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set_", "is_same_size"}
_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "empty_permuted"}
_SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "randint_like"}
_SHAPE_ONLY |= {"new_zeros", "new_ones", "new_full"} | _NO_KERNEL
_READS = {"_local_scalar_dense", "equal", "allclose", "is_nonzero"}
# Autograd does these in place, except while a dispatch mode watches.
_IN_PLACE_UNWATCHED = {"add", "index_put", "scatter_add", "scatter", "index_add", "masked_scatter"}
# The arguments that change what a kernel does.
_SETTINGS = {
    "kernel_size",
    "stride",
    "transposed",
    "groups",
    "output_mask",
    "is_causal",
    "dropout_p",
    "shapeB",
}
_MOST_ON_HOST = 1 << 26  # elements that are made up for a read, or for an operator with no shape function


# In place of shape functions whose sizes follow the data: no column of LLM.int8() is taken for an outlier.
SHAPERS: dict[str, Callable[..., Any]] = {
    "bitsandbytes::int8_vectorwise_quant": lambda x, *rest: (
        x.char(),
        x.new_empty(x.shape[:-1].numel()).float(),
        None,
    ),
    "bitsandbytes::int8_mixed_scaled_mm": lambda x, rows, weight, *rest: (
        x.new_empty(*rows.shape[:-1], len(weight)),
        x.new_empty(0),
    ),
}


class Kind(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    written: tuple[str, ...]
    is_view: bool
    returns_written: bool
    is_composite: bool
    is_data_dependent: bool


@functools.cache
def _kind_of(operator: Any) -> Kind:
    schema = operator._schema
    name = schema.name.removeprefix("aten::")
    written = tuple(a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write)
    aliases = all(result.alias_info for result in schema.returns)
    reshapes = torch.Tag.inplace_view in operator.tags and not name.startswith("resize")

    def has_kernel(key: Any) -> bool:
        known = torch._C._dispatch_has_kernel(operator.name())
        return known and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key)

    return Kind(
        name,
        tuple(argument.name for argument in schema.arguments),
        written,
        (aliases and bool(schema.returns) and not written) or reshapes or name in _UNMARKED_VIEWS,
        aliases
        and bool(written)
        and not name.startswith("resize")
        and written[0] == schema.arguments[0].name,
        has_kernel(COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU),
        torch.Tag.dynamic_output_shape in operator.tags,
    )


def tensors_in(items: Any) -> list[Tensor]:
    found = []
    for item in items:
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, _SEQUENCES):
            found += tensors_in(item)
    return found


def mapped(function: Callable[[Any], Any], item: Any, kind: type = Tensor) -> Any:
    if isinstance(item, kind):
        return function(item)
    if isinstance(item, dict):
        return {key: mapped(function, value, kind) for key, value in item.items()}
    if isinstance(item, _SEQUENCES):
        results = [mapped(function, value, kind) for value in item]
        return results if isinstance(item, list) else tuple(results)
    return item


def _signature(item: Any) -> Any:
    if isinstance(item, Tensor):
        return item.dtype, item.shape, item.stride() if item.layout is torch.strided else None
    if isinstance(item, _SEQUENCES):
        return tuple(map(_signature, item))
    return None if isinstance(item, torch.Generator) else (type(item), item)


class Layout:
    """An output as its shape function gives it."""

    def __init__(self, tensor: Tensor) -> None:
        self.dtype, self.shape, self.strides = tensor.dtype, tensor.shape, tensor.stride()
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        self.size = (last + 1) * tensor.element_size() if tensor.numel() else 0
        self.is_small = values.is_small(self.dtype, tensor.numel())

    def make(self, context: Context | None) -> Tensor:
        return storage.view_of(storage.new_storage(self.size, context), self.dtype, self.shape, self.strides)


def as_meta(tensor: Tensor) -> Tensor:
    if tensor.layout is not torch.strided:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_META)
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_META)


def _is_channels_last(tensor: Tensor) -> bool:
    return tensor.dim() == 4 and tensor.stride(1) == 1 and not tensor.is_contiguous()


def _is_strided(tensors: list[Tensor]) -> bool:
    """Whether the operands are laid out unlike each other, as a slice or a broadcast is."""
    whole = [tensor for tensor in tensors if tensor.numel() > 1 and tensor.layout is torch.strided]
    return len({tuple(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1) for t in whole}) > 1


class Call:
    """One operator on tensors of which some are hollow or on the GPU."""

    # By a call's signature, as layers repeat.
    layouts: dict[Any, tuple[Any, bool]] = {}  # noqa: RUF012
    records: dict[int, Operator] = {}  # noqa: RUF012
    shapes: tuple[Any, bool] | None = None

    def __init__(self, operator: Any, args: Any, kwargs: Any, inputs: list[Tensor], to_gpu: bool) -> None:
        self.operator, self.kind = operator, _kind_of(operator)
        self.args, self.kwargs, self.inputs = args, kwargs, inputs
        self.named = {**dict(zip(self.kind.arguments, args, strict=False)), **kwargs}
        self.written = tensors_in([self.named.get(name) for name in self.kind.written])
        self.from_gpu = any(map(storage.on_gpu, inputs))
        self.context = tape.context() if to_gpu or self.from_gpu else None
        self.destination = self.context if to_gpu else None

    def _call(self, convert: Callable[[Tensor], Tensor], device: torch.device) -> Any:
        kwargs = mapped(convert, self.kwargs)
        if "device" in self.kind.arguments and "pin_memory" in self.kind.arguments:
            kwargs.update(device=device, pin_memory=None)
        return self.operator(*mapped(convert, self.args), **kwargs)

    def _shapes(self) -> tuple[Any, bool]:
        """The outputs' layouts, and whether all are small."""
        key = (self.operator, _signature(self.args), _signature(tuple(self.kwargs.items())))
        key += (torch.get_default_dtype(),)  # type: ignore[assignment]
        if key not in self.layouts:
            shaper = SHAPERS.get(self.kind.name)
            result = shaper(*mapped(as_meta, self.args)) if shaper else self._call(as_meta, _META)
            if self.kind.name == "convolution" and any(map(_is_channels_last, self.args[:2])):
                result = result.contiguous(memory_format=torch.channels_last)  # as cuDNN leaves it
            small = all(Layout(tensor).is_small for tensor in tensors_in([result]))
            self.layouts[key] = mapped(Layout, result), small
        self.shapes = self.layouts[key]
        return self.shapes

    def _compute(self) -> Any:
        """Really runs it, on made-up values where there are no others."""
        guessed = self.kind.name not in _SHAPE_ONLY and any(map(values.is_made_up, self.inputs))
        convert = values.on_host
        if self.kind.name in _SHAPE_ONLY:
            convert = lambda tensor: torch.empty_like(as_meta(tensor))  # noqa: E731
        elif any(storage.is_hollow(tensor) and tensor.numel() > _MOST_ON_HOST for tensor in self.inputs):
            raise Refusal(f"the operator {self.kind.name} needs the values of a tensor too large to make up")
        result = self._call(convert, storage.HOST)
        for tensor in self.written:
            if held := storage.contents(tensor):
                held.guessed |= guessed
        if (context := self.destination) is None or self.kind.returns_written:
            return result
        return mapped(
            lambda t: storage.adopt(t, context, guessed) if t.layout is torch.strided else t, result
        )

    def _forget_written(self) -> None:
        for tensor in self.written:
            if held := storage.contents(tensor):
                held.known, held.fill = False, None

    def _in_place(self, known: bool) -> Any:
        target = self.args[0]
        if self.kind.name == "copy_" and not storage.contents(target):
            self._read(self.args[1])
            if values.is_small(target.dtype, target.numel()) or known:
                self._compute()
        elif known:
            self._compute()
        elif self.kind.name == "_amp_foreach_non_finite_check_and_unscale_":
            self.written.pop()  # found_inf stays 0
            self._forget_written()
        else:
            self._forget_written()
        return target if self.operator._schema.returns else None

    def _into_given(self, layouts: Any) -> Any:
        """For `out=` and resize_, which give a tensor its size."""
        results = layouts if isinstance(layouts, tuple) else (layouts,)
        for tensor, layout in zip(self.written, results, strict=False):
            if tensor.shape != layout.shape:
                memory = tensor.untyped_storage()
                if layout.size > memory.nbytes():
                    memory = storage.new_storage(layout.size, self.destination)
                tensor.set_(memory, 0, layout.shape, layout.strides)
        return tuple(self.written) if isinstance(layouts, tuple) else self.written[0]

    def _read(self, tensor: Tensor) -> None:
        if storage.on_gpu(tensor) and not self.named.get("non_blocking"):
            tape.wait()

    def _depends_on_data(self) -> bool:
        if self.kind.name == "index":
            return any(index.dtype in (torch.bool, torch.uint8) for index in tensors_in(self.args[1]))
        return self.kind.is_data_dependent and self.named.get("output_size") is None

    def _shaped_by_data(self, known: bool) -> Any:
        is_index = self.kind.name == "index"
        deciding = tensors_in(self.args[1]) if is_index else self.inputs
        if self.context:
            tape.wait()
            if any(map(values.is_made_up, deciding)) and "ctc" not in self.kind.name:
                tape.guess("shape")
        if self.kind.name == "torchvision::nms" and self.destination and not known:  # it keeps every box
            return storage.adopt(torch.arange(len(self.args[0])), self.destination, guessed=True)
        if known or not is_index:
            return self._compute()
        indices: list[Any] = []
        for index in self.args[1]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            indices += values.on_host(index).nonzero().unbind(1) if is_mask else [index]
        return Layout(self.operator(*mapped(as_meta, (self.args[0], indices)))).make(self.destination)

    def _results(self) -> Any:
        name = self.kind.name
        known = not any(map(storage.is_hollow, self.inputs))
        if name in _READS:
            self._read(self.inputs[0])
            return self._compute() if known or name == "_local_scalar_dense" else self.args[0] is self.args[1]
        if self.kind.returns_written:
            return self._in_place(known)
        if name == "_pack_padded_sequence":  # the lengths and the batch sizes stay on the host
            padded, lengths, _ = self.args
            sizes = (lengths > torch.arange(int(lengths.max()))[:, None]).sum(1)
            return storage.hollow(
                (int(sizes.sum()), *padded.shape[2:]), padded.dtype, self.destination
            ), sizes
        if self._depends_on_data():
            return self._shaped_by_data(known)
        try:
            layouts, small = self._shapes()
        except NotImplementedError:
            return self._without_shape_function()
        except RuntimeError as error:
            if "data-dependent shape" not in str(error):  # as a library's shape function says it
                raise
            return self._shaped_by_data(known)
        if name == "_to_copy" and self.from_gpu and not self.destination:
            self._read(self.inputs[0])
            known |= math.prod(layouts.shape) <= values.MOST_INTEGERS and not self.inputs[0].requires_grad
            small = True
        if self.written and all(result.alias_info for result in self.operator._schema.returns):
            result = self._into_given(layouts) if self.operator._schema.returns else None
            if known and not any(map(storage.is_hollow, self.written)) and not name.startswith("resize"):
                self._compute_in_place()
            else:
                self._forget_written()
            return result
        if name in _SHAPE_ONLY and not known:  # an optimizer's state is not worth the memory
            known = not layouts.dtype.is_floating_point or math.prod(layouts.shape) <= 1024
        if known and small:
            with contextlib.suppress(NotImplementedError):  # CUDA has kernels for more types
                return self._compute()
        self._forget_written()
        return self._made_up(layouts)

    def _compute_in_place(self) -> None:
        self.destination = None
        self._compute()

    def _made_up(self, layouts: Any) -> Any:
        def make(layout: Layout) -> Tensor:
            chooses = self.kind.name in values.CHOOSERS and layout.dtype == torch.int64 and layout.is_small
            if chooses and self.destination and self.inputs[0].is_floating_point():
                positions = values.choose_positions(self.kind.name, self.named, layout.shape)
                return storage.adopt(positions, self.destination, guessed=True)
            return layout.make(self.destination)

        result = mapped(make, layouts, Layout)
        is_one = isinstance(result, Tensor) and self.inputs and storage.is_hollow(result)
        if is_one and not (result.is_floating_point() and self.inputs[0].is_floating_point()):
            values.pass_on_fill(self.kind.name, self.operator, self.args, result)
        return result

    def _without_shape_function(self) -> Any:
        try:
            return self._compute()
        except NotImplementedError:
            raise Refusal(
                f"the operator {self.kind.name} cannot be stood in for: it has neither a shape function nor "
                "a CPU kernel. Give it one with torch.library.register_fake"
            ) from None

    def _record(self, result: Any) -> None:
        name, inputs = self.kind.name, self.inputs
        repeats = self.shapes and self.from_gpu and self.destination and not self.written
        if repeats and (known := self.records.get(id(self.shapes))):
            tape.run(known, self.context)
            return
        outputs = tensors_in([result]) if not self.kind.returns_written else self.written
        if name in _NO_KERNEL or name in _READS or name.startswith("resize"):
            return
        settings = [
            (key, tuple(v) if isinstance(v, list) else v) for key, v in self.named.items() if key in _SETTINGS
        ]
        if name.startswith(("_foreach", "_fused_a", "_fused_sgd", "_amp_foreach")):
            settings.append(("tensors", len(self.args[0])))
        if torch.Tag.pointwise in self.operator.tags and _is_strided([*inputs, *outputs]):
            settings.append(("strided", True))
        if name in ("mm", "bmm") and inputs[0].layout is torch.strided and inputs[0].stride(-1) > 1:
            settings.append(("transposed", True))
        if name in ("_to_copy", "copy_") and storage.on_gpu(inputs[-1]) != storage.on_gpu(outputs[0]):
            name, inputs = "upload" if storage.on_gpu(outputs[0]) else "download", inputs[-1:]
            settings.append(("non_blocking", bool(self.named.get("non_blocking"))))
        elif name in _SHAPE_ONLY:
            inputs = []
        elif name.startswith(("convolution", "native_batch_norm")):
            settings.append(("channels_last", any(map(_is_channels_last, inputs))))
        elif sparse := [tensor for tensor in inputs if tensor.layout is not torch.strided]:
            name, settings = "sparse_mm", [("nonzeros", sparse[0]._nnz())]
            inputs = [tensor for tensor in inputs if tensor.layout is torch.strided]
        operator = Operator(name, tuple(map(spec, inputs)), tuple(map(spec, outputs)), tuple(settings))
        if repeats and name != "sparse_mm":
            self.records[id(self.shapes)] = operator
        tape.run(operator, self.context)

    def answer(self) -> Any:
        start = len(tape.events)
        if tape.unused:
            tape.unused -= {held.block for held in map(storage.contents, self.inputs) if held}
        result = self._results()
        if self.context:
            self._record(result)
            if self.context.phase == "backward" and self.kind.name in _IN_PLACE_UNWATCHED:
                held = storage.contents(self.args[0])
                if held and held.block and held.size == result.untyped_storage().nbytes():
                    tape.overwritten = held.block, start
        return result


def names_gpu(device: torch.device | None) -> bool:
    if device is not None and device.type == "cuda" and device.index:
        raise Refusal(
            f"it uses {device} beside cuda:0 in one process, and one GPU is recorded. Give each GPU "
            "a process of its own with torchrun, or keep the script to one"
        )
    return device is not None and (device.type == "cuda" or device == storage.STAND_IN)


class StandIn(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True
    handlers: dict[str, Callable[..., Any]] = {}  # noqa: RUF012 (by namespace)
    hollow_host = False  # while a model is built whose weights would be overwritten

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled here, so the wrapper that keeps Dynamo out is not needed

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, torch._ops.OpOverload):
            raise Refusal(f"the operator {func.name()} cannot be stood in for, as only a compiler can run it")
        if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):  # DTensor works out a shape
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented
        kind = _kind_of(func)
        if kind.is_composite:  # under inference_mode
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        if kind.is_view:
            return func(*args, **kwargs)
        if handler := self.handlers.get(func.namespace):
            return handler(func, args, kwargs)
        if kind.name == "record_stream":
            return None
        inputs = tensors_in((*args, *kwargs.values()))
        device = kwargs.get("device")
        if device == _META or (device is None and any(tensor.is_meta for tensor in inputs)):
            return func(*args, **kwargs)
        to_gpu = names_gpu(device) if device is not None else any(map(storage.on_gpu, inputs))
        if kind.name == "_to_copy" and args[0].layout is not torch.strided:
            return _copy_sparse(func, args[0], kwargs, to_gpu)
        if to_gpu or any(map(storage.contents, inputs)) or (self.hollow_host and _is_weight(kind, args)):
            return Call(func, args, kwargs, inputs, to_gpu).answer()
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        return func(*args, **kwargs)


def _is_weight(kind: Kind, args: Any) -> bool:
    return kind.name in ("empty", "zeros", "randn") and math.prod(args[0]) > values.MOST_INTEGERS


def _copy_sparse(operator: Any, source: Tensor, kwargs: dict[str, Any], to_gpu: bool) -> Tensor:
    """A sparse matrix keeps its values on the host, and its size is charged to the GPU."""
    copy: Any = operator(source, **{**kwargs, "device": storage.HOST})
    if to_gpu:
        index_bytes = 8 * (copy.sparse_dim() if copy.is_sparse else 1)
        copy.charge = storage.new_storage(copy._nnz() * (copy.element_size() + index_bytes), tape.context())
    return copy  # type: ignore[no-any-return]
