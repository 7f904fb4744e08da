"""Makes the stand-in's tensors look like CUDA's from Python."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch import device as Device
from torch.utils._device import DeviceContext, _device_constructors

from . import storage, values
from .dispatch import mapped, names_gpu
from .patching import returning, wraps
from .storage import CUDA, STAND_IN, on_gpu
from .tape import tape

Function = Callable[..., Any]
_native_device = Tensor.device.__get__
_FACTORIES = """empty zeros ones full rand randn randint randperm arange linspace eye empty_like zeros_like
    ones_like full_like rand_like randn_like"""
_MOST_FROZEN_VALUES = 4096  # a small weight that is not trained may be a table that the code reads


def _translated(device: Any, gpu: Device = STAND_IN) -> Any:
    if isinstance(device, bool) or not isinstance(device, str | int | Device):
        return device
    return gpu if names_gpu(torch.device(device)) else device


def _default_device() -> Device | None:
    modes = reversed(torch.overrides._get_current_function_mode_stack())  # type: ignore[no-untyped-call]
    return next((mode.device for mode in modes if isinstance(mode, DeviceContext)), None)


class _DeviceType(type):
    """torch.device(0) asks the build for its accelerator, and a CPU build has none."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Device:
        return Device("cuda", args[0]) if args and isinstance(args[0], int) else Device(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Device)

    def __eq__(cls, other: Any) -> bool:
        return other is cls or other is Device

    def __hash__(cls) -> int:
        return hash(Device)


def _is_cuda(tensor: Tensor) -> bool:
    return on_gpu(tensor) or hasattr(tensor, "charge")


def _patch_devices() -> None:
    kind: Any = Tensor
    kind.device = property(lambda self: CUDA if _is_cuda(self) else _native_device(self))
    kind.is_cuda = property(_is_cuda)
    kind.is_cpu = property(lambda self: self.device.type == "cpu")
    kind.pin_memory = lambda self, *args: self
    kind.is_pinned = returning(False)
    kind.record_stream = returning(None)
    kind.cuda = lambda self, device=None, non_blocking=False, **kwargs: self.to(
        CUDA if device is None else device, non_blocking=non_blocking, **kwargs
    )
    torch.device = _DeviceType("device", (), {"__module__": "torch"})  # type: ignore[misc,assignment]

    @wraps(Tensor, "to")
    def _(to: Function, self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = _translated(kwargs["device"])
        return to(self, *map(_translated, args[:1]), *args[1:], **kwargs)

    @wraps(torch._C._nn, "_parse_to")
    def _(parse: Function, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = _translated(kwargs["device"], CUDA)
        return parse(*(_translated(first, CUDA) for first in args[:1]), *args[1:], **kwargs)

    @wraps(Tensor, "type")
    def _(convert: Function, self: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            return convert(self).replace("torch.", "torch.cuda.") if on_gpu(self) else convert(self)
        if isinstance(dtype, str) and ".cuda." in dtype:
            dtype = getattr(torch.cuda, dtype.rpartition(".")[2])
        if getattr(dtype, "is_cuda", False):
            return self.to(CUDA, dtype.dtype)
        return convert(self, dtype, *args, **kwargs)

    @wraps(Tensor, "_make_wrapper_subclass")
    def _(make: Function, *args: Any, **kwargs: Any) -> Any:
        return make(*args, **{**kwargs, "device": _translated(kwargs.get("device"))})

    kind._make_wrapper_subclass = staticmethod(kind._make_wrapper_subclass)


def _legacy_type(dtype: torch.dtype, host_type: Any) -> type:
    class Legacy(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return host_type(*args).to(CUDA)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, Tensor) and value.dtype == dtype and on_gpu(value)

    return Legacy(host_type.__name__, (), {"dtype": dtype, "is_cuda": True})


def _patch_factories() -> None:
    _device_constructors()  # remembers the originals, which are what `with torch.device(...)` sees

    def factory(make: Function, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kwargs.get("device"), int):
            kwargs["device"] = _translated(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return make(*args, **kwargs)

    def from_data(make: Function, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        """PyTorch would copy to the device out of the dispatch mode's sight."""
        kwargs.pop("pin_memory", None)
        source = args[0] if args else None
        device = _default_device() if device is None else device
        if device is None and isinstance(source, Tensor):
            device = source.device
        if _translated(device) is not STAND_IN:
            return make(*args, device=device, **kwargs)
        trains = kwargs.pop("requires_grad", False)
        stays = isinstance(source, Tensor) and on_gpu(source) and make is not sparse
        made = (
            make(*args, device=STAND_IN, **kwargs)
            if stays
            else make(*(mapped(Tensor.cpu, args) if make is sparse else args), device="cpu", **kwargs)
        )
        return made.to(STAND_IN).requires_grad_() if trains else made.to(STAND_IN)

    sparse = torch.sparse_coo_tensor

    for name in _FACTORIES.split():
        wraps(torch, name)(factory)
    for name in ("tensor", "as_tensor", "asarray", "sparse_coo_tensor"):
        wraps(torch, name)(from_data)
    for name in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool"):
        host_type = getattr(torch, f"{name}Tensor")
        setattr(torch.cuda, f"{name}Tensor", _legacy_type(host_type.dtype, host_type))
    Tensor.new_tensor = lambda self, data, dtype=None, device=None, **kwargs: torch.tensor(  # type: ignore[method-assign]
        data, dtype=dtype or self.dtype, device=self.device if device is None else device, **kwargs
    )

    @wraps(torch, "Generator")
    def _(make: Function, device: Any = "cpu") -> Any:
        return make()

    generator = torch.Generator.__wrapped__  # type: ignore[attr-defined]
    members = {
        "__call__": staticmethod(torch.Generator),
        "__instancecheck__": lambda _, v: isinstance(v, generator),
    }
    torch.Generator = type("GeneratorType", (type,), members)("Generator", (), {"__module__": "torch"})  # type: ignore[misc]


def _patch_reads() -> None:
    def choosing(choice: str) -> Function:
        def read(convert: Function, self: Tensor) -> Any:
            if type(self) is Tensor and on_gpu(self) and values.is_made_up(self):
                tape.guess(choice)
            return convert(self)

        return read

    wraps(Tensor, "__bool__")(choosing("branch"))
    wraps(Tensor, "__index__")(choosing("shape"))

    @wraps(Tensor, "item")
    def _(item: Function, self: Tensor) -> Any:
        value = item(self)
        if type(self) is not Tensor or not on_gpu(self) or not values.is_made_up(self):
            return value
        if isinstance(value, bool):
            tape.guess("branch")
        return values.Guess(value) if isinstance(value, float) else value

    @wraps(Tensor, "tolist")
    def _(tolist: Function, self: Tensor) -> Any:
        if type(self) is Tensor and on_gpu(self) and values.is_made_up(self) and not self.is_floating_point():
            tape.guess("branch or a shape")
        return tolist(self.detach().cpu() if on_gpu(self) else self)

    @wraps(Tensor, "__repr__")
    def _(show: Function, self: Tensor, **kwargs: Any) -> Any:
        if not storage.contents(self):
            return show(self, **kwargs)
        if on_gpu(self):
            tape.wait()
        return f"tensor(..., size={tuple(self.shape)}, device='{self.device}')"


def restore(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return storage.hollow(shape, dtype, None)


def _patch_storage() -> None:
    @wraps(torch.nn.Parameter, "__new__")
    def _(new: Function, cls: type, data: Any = None, requires_grad: bool = True) -> Any:
        if type(data) is Tensor and data.is_floating_point() and not data.is_meta and not data.is_sparse:
            if (held := storage.contents(data)) and requires_grad:
                held.known = False
            elif not held and (requires_grad or data.numel() > _MOST_FROZEN_VALUES):
                data = storage.hollow(data.shape, data.dtype, None)
        return new(cls, data, requires_grad)

    @wraps(torch.nn.init, "_no_grad_trunc_normal_")
    def _(draw: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        return (
            tensor if storage.is_hollow(tensor) else draw(tensor, *args, **kwargs)
        )  # it draws until all fit

    @wraps(Tensor, "__deepcopy__")
    def _(deepcopy: Function, self: Tensor, memo: dict[int, Any]) -> Any:
        if type(self) is not Tensor or not storage.contents(self) or not self.is_leaf:
            return deepcopy(self, memo)
        result = self.detach().clone().requires_grad_(self.requires_grad)
        result.__dict__ = copy.deepcopy(self.__dict__, memo)
        return result

    @wraps(Tensor, "__reduce_ex__")
    def _(reduce: Function, self: Tensor, protocol: int) -> Any:
        if type(self) is not Tensor or not storage.contents(self):
            return reduce(self, protocol)
        if storage.is_hollow(self):
            return restore, (tuple(self.shape), self.dtype)
        return reduce(values.on_host(self), protocol)

    torch.serialization.add_safe_globals([restore])

    @wraps(torch.UntypedStorage, "resize_")
    def _(resize: Function, self: Any, size: int) -> Any:
        """FSDP frees and refills gathered weights so."""
        if not (held := getattr(self, "contents", None)):
            return resize(self, size)
        if size != held.size:
            if held.block:
                tape.free(held.block)
            held.block = tape.allocate(size, tape.context()) if size and self.device == STAND_IN else None
            held.size, held.known = size, False
            if held.block:
                held.block.role = "workspace"
        return self

    def size(native: Function, self: Any) -> Any:
        return self.contents.size if hasattr(self, "contents") else native(self)

    wraps(torch.UntypedStorage, "size")(size)
    wraps(torch.UntypedStorage, "nbytes")(size)


def install() -> None:
    _patch_factories()
    _patch_devices()
    _patch_reads()
    _patch_storage()
