"""What PyTorch does above the dispatch mode for CUDA tensors alone: autocast, and its fused kernels."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import storage
from .dispatch import COMPOSITE, mapped, tensors_in
from .patching import on_import, wraps
from .tape import Operator, spec, tape

aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
_AUTOCAST = torch._C.DispatchKey.AutocastCUDA

# The policies of ATen/autocast_mode.h. Whatever else has an autocast kernel runs in fp32.
_LOWER = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv
    linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell
    rnn_relu_cell _thnn_fused_lstm_cell _thnn_fused_gru_cell _scaled_dot_product_flash_attention
    scaled_dot_product_attention"""
_FP32_RESULT = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum"
_PROMOTE = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"

_cast_weights: dict[int, tuple[Tensor, Tensor]] = {}
_libraries: list[Any] = []  # a registration lasts as long as its library


def _is_eligible(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and storage.on_gpu(tensor)


def _cast(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    if tensor.dtype == dtype or not _is_eligible(tensor):
        return tensor
    is_weight = tensor.dtype == torch.float32 and tensor.requires_grad and tensor.is_leaf
    if not is_weight or tensor._is_view() or not torch.is_autocast_cache_enabled():
        return tensor.to(dtype)
    if id(tensor) not in _cast_weights:
        with torch.enable_grad():
            _cast_weights[id(tensor)] = tensor, tensor.to(dtype)
    return _cast_weights[id(tensor)][1]


def _autocast_kernel(operator: Any, name: str) -> Callable[..., Any]:
    lower, promotes, fp32_result = (name in names.split() for names in (_LOWER, _PROMOTE, _FP32_RESULT))
    arguments = [argument.name for argument in operator._schema.arguments]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST)):
            if fp32_result:
                given = {**dict(zip(arguments, args, strict=False)), **kwargs}
                if given.get("dtype") is None and _is_eligible(args[0]):
                    args, kwargs = args[: arguments.index("dtype")], {**kwargs, "dtype": torch.float32}
                return operator(*args, **kwargs)
            narrow = lower or (promotes and all(t.dtype != torch.float32 for t in tensors_in(args)))
            cast = functools.partial(_cast, torch.get_autocast_dtype("cuda") if narrow else torch.float32)
            return operator(*mapped(cast, args), **mapped(cast, kwargs))

    return kernel


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Chooses as sdp_utils.cpp does: flash, else the memory-efficient kernel, else plain math."""
    backends, width = torch.backends.cuda, query.shape[-1]
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, torch.zeros((), dtype=query.dtype, device=storage.CUDA), -math.inf)
    fusable = query.dim() == 4 and query.dtype != torch.float64
    flash = fusable and query.dtype in _HALVES and attn_mask is None and value.shape[-1] == width <= 256
    if flash and (backends.flash_sdp_enabled() or backends.cudnn_sdp_enabled()):  # type: ignore[no-untyped-call]
        return aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[
            0
        ]
    aligned = width * query.element_size() % 16 == 0
    if fusable and aligned and key.shape[1] == query.shape[1] and backends.mem_efficient_sdp_enabled():  # type: ignore[no-untyped-call]
        if attn_mask is not None:
            attn_mask = attn_mask.expand(*query.shape[:3], key.shape[2])
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (query, key, value))
        efficient = aten._scaled_dot_product_efficient_attention
        return efficient(query, key, value, attn_mask, trains, dropout_p, is_causal, scale=scale)[0]
    return aten._scaled_dot_product_attention_math(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


def _flex_attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Any:
    is_masked = kwargs.get("block_mask", args[1] if len(args) > 1 else None) is not None
    tape.note("FlexAttention is costed as FlashAttention, and as causal where it has a block mask.")
    if torch.is_autocast_enabled("cuda"):
        query, key, value = (_cast(torch.get_autocast_dtype("cuda"), each) for each in (query, key, value))
    output, sums = aten._scaled_dot_product_flash_attention(query, key, value, 0.0, is_masked)[:2]
    return (output, sums) if kwargs.get("return_lse") else output


def _dropout(tensor: Tensor, p: float, train: bool) -> Any:
    return (
        aten.native_dropout(tensor, p, train)[0] if train and 0 < p < 1 and tensor.numel() else NotImplemented
    )


def _softmax(fused: Any, tensor: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    widens = tensor.dtype == torch.float16 and dtype == torch.float32
    return fused(tensor, dim, True) if widens else NotImplemented


class _Fused(torch.autograd.Function):
    """A kernel that only CUDA builds have. It keeps its inputs, and a buffer of its own, for backward."""

    @staticmethod
    def forward(ctx: Any, name: str, settings: Any, shapes: Any, kept: int, *inputs: Tensor) -> Any:
        context = tape.context()
        outputs = tuple(storage.hollow(shape, inputs[0].dtype, context) for shape in shapes)
        ctx.save_for_backward(storage.hollow([kept], torch.uint8, context), *inputs)
        ctx.operator = Operator(name, tuple(map(spec, inputs)), tuple(map(spec, outputs)), settings)
        tape.run(ctx.operator, context)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        context, (name, inputs, outputs, settings) = tape.context(), ctx.operator
        wanted = zip(ctx.saved_tensors[1:], ctx.needs_input_grad[4:], strict=True)
        results = [storage.hollow(t.shape, t.dtype, context) if needed else None for t, needed in wanted]
        made = tuple(map(spec, tensors_in(results)))
        tape.run(Operator(f"{name}_backward", inputs + outputs, made, settings), context)
        return None, None, None, None, *results


def _rms_norm(tensor: Tensor, shape: list[int], weight: Tensor | None = None, eps: Any = None) -> Any:
    if not hasattr(aten, "_fused_rms_norm_backward") or (weight is not None and weight.dtype != tensor.dtype):
        return NotImplemented
    rows = tensor.numel() // math.prod(shape)  # each keeps its scale, in fp32
    return _Fused.apply("_fused_rms_norm", (), [tensor.shape], 4 * rows, *tensors_in([tensor, weight]))[0]  # type: ignore[no-untyped-call]


def _recurrent(gates: int, packed: bool, data: Tensor, *rest: Any) -> Any:
    """cuDNN runs all layers and steps in one call, in fp16 under autocast, and keeps gates and states."""
    state, weights, _, layers, _, _, both_ways, *batch_first = rest[packed:]
    states = tensors_in([state])
    if torch.is_autocast_enabled("cuda"):
        data, weights = data.half(), [weight.half() for weight in weights]
    steps = len(rest[0]) if packed else data.shape[1 if batch_first[0] else 0]
    rows, directions, units = data.numel() // data.shape[-1], 1 + both_ways, states[-1].shape[-1]
    kept = rows * layers * directions * units * (gates + len(states)) * data.element_size()
    shapes = [(*data.shape[:-1], directions * states[0].shape[-1]), *(each.shape for each in states)]
    matrices = tuple(size for weight in weights if weight.dim() == 2 for size in weight.shape)
    settings = (("steps", steps), ("rows", rows), ("matrices", matrices))
    return _Fused.apply("rnn", settings, shapes, kept, data, *states, *weights)  # type: ignore[no-untyped-call]


def _operator(name: str) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _on_gpu_only(operator: Any, kernel: Callable[..., Any]) -> Callable[..., Any]:
    def choose(*args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs) if storage.on_gpu(args[0]) else NotImplemented
        if result is NotImplemented:
            return operator._op_dk(COMPOSITE, *args, **kwargs)
        return result

    return choose


FUSED: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": _attention,
    "dropout": _dropout,
    "softmax.int": functools.partial(_softmax, aten._softmax),
    "log_softmax.int": functools.partial(_softmax, aten._log_softmax),
    "rms_norm": _rms_norm,
    **{
        f"{cell}.{form}": functools.partial(_recurrent, gates, form == "data")
        for cell, gates in (("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1))
        for form in ("input", "data")
    },
}


def enter_thread() -> None:
    """A CUDA tensor carries the autocast key itself. Here the thread does, and torch.autocast unmasks it."""
    torch._C._dispatch_tls_set_dispatch_key_included(_AUTOCAST, True)
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device=) then copies in plain sight


def install() -> None:
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    _libraries.append(library)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that kernels are overridden
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
            if name.startswith("aten::") and name != "aten::binary_cross_entropy":  # which autocast forbids
                short = name.removeprefix("aten::").partition(".")[0]
                library.impl(_operator(name), _autocast_kernel(_operator(name), short), "AutocastCUDA")  # type: ignore[no-untyped-call]
        for name, kernel in FUSED.items():
            library.impl(_operator(name), _on_gpu_only(_operator(name), kernel), "AutogradCPU")  # type: ignore[no-untyped-call]

    on_import(
        "torch.nn.attention.flex_attention", lambda flex: setattr(flex, "flex_attention", _flex_attention)
    )

    @wraps(torch, "clear_autocast_cache")
    def _(clear: Callable[[], None]) -> None:
        _cast_weights.clear()
        clear()
