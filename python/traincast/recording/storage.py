"""Tensors that hold shapes and no data.

To PyTorch's C++, the stand-in GPU is the device `cpu:0`, which differs from `cpu`, is handed on to new
tensors as any device is, and exists in every build. To Python it is `cuda:0`. So autograd, DDP and FSDP run
as they are, and `meta` stays the script's own. A hollow storage points into address space that is never used.
"""

import ctypes
import itertools
import mmap
from collections.abc import Sequence
from typing import Any

import torch

from .tape import Block, Context, tape

STAND_IN, CUDA, HOST = torch.device("cpu", 0), torch.device("cuda", 0), torch.device("cpu")
_MAP_NORESERVE = 0x4000
_native_empty = torch.empty


class Contents:
    """What we know of a storage's values. It lives and dies with the storage."""

    __slots__ = ("block", "fill", "guessed", "known", "mixed", "real", "size")

    def __init__(self, size: int, real: torch.UntypedStorage | None) -> None:
        self.size = size
        self.real = real  # the same memory on the host
        self.known = real is not None
        self.guessed = False  # the values are there, but follow from made-up ones
        self.fill: Any = None  # what unknown values are taken to be, where their operator tells
        self.mixed = False  # an unknown mask that is surely neither all true nor all false
        self.block: Block | None = None  # None on the host

    def __del__(self) -> None:
        if self.block:
            tape.free(self.block)


def _reserve_addresses() -> mmap.mmap:
    """Code that goes round the dispatcher then reads zeros, and does not crash."""
    size = 1 << 38
    while True:
        try:
            return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
        except OSError:
            size //= 16  # under `ulimit -v`


def _seed() -> torch.Tensor:
    """Only a wrapper subclass can be made on `cpu:0`; its alias is a plain tensor there."""

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
            return NotImplemented

    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (0,), device=STAND_IN)
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return torch.Tensor.detach(torch.ops.aten.alias.default(wrapper))


_addresses = _reserve_addresses()
_base = ctypes.addressof(ctypes.c_char.from_buffer(_addresses))
_offsets = itertools.count(512, 512)  # libraries tell storages apart by their addresses
_types = {dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}
SEEDS = {dtype: _seed().view(dtype) for dtype in _types if "q" not in str(dtype)}


def on_gpu(tensor: torch.Tensor) -> bool:
    return tensor.get_device() == 0


def contents(tensor: torch.Tensor) -> Contents | None:
    """None for an ordinary tensor of the host."""
    if tensor.layout is not torch.strided:
        return None
    return getattr(tensor.untyped_storage(), "contents", None)


def is_hollow(tensor: torch.Tensor) -> bool:
    held = contents(tensor)
    return held is not None and not held.known


def new_storage(size: int, context: Context | None, real: torch.UntypedStorage | None = None) -> Any:
    """On the GPU if there is a context to charge it to."""
    address = _base + next(_offsets) if real is None else real.data_ptr()
    storage: Any = torch._C._construct_storage_from_data_pointer(address, STAND_IN if context else HOST, size)
    storage.contents = Contents(size, real)
    if context and size:
        storage.contents.block = tape.allocate(size, context)
    return storage


def view_of(
    storage: Any, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int], offset: int = 0
) -> torch.Tensor:
    with torch._C._DisableTorchDispatch():
        blank = (
            SEEDS[dtype].data if storage.device == STAND_IN else _native_empty(0, dtype=dtype, device=HOST)
        )
        return blank.set_(storage, offset, shape, strides)


def hollow(shape: Sequence[int], dtype: torch.dtype, context: Context | None) -> torch.Tensor:
    with torch._C._DisableTorchDispatch():
        model = _native_empty(tuple(shape), dtype=dtype, device="meta")
    return view_of(new_storage(model.untyped_storage().nbytes(), context), dtype, shape, model.stride())


def adopt(real: torch.Tensor, context: Context, guessed: bool = False) -> torch.Tensor:
    """A tensor on the GPU that keeps the values of a new one on the host."""
    memory = real.untyped_storage()
    storage = new_storage(memory.nbytes(), context, memory)
    storage.contents.guessed = guessed
    return view_of(storage, real.dtype, real.shape, real.stride(), int(real.storage_offset()))
