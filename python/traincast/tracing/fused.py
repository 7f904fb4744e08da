"""Functions of transformers that a GPU runs as one kernel, and that would otherwise be traced as their slow
reference code. Each stand-in has the signature of the function that it replaces."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from .graph import Op, ancestors
from .hollow import META, tensors_in
from .tape import Tape

DELTA_CHUNK = 64  # flash-linear-attention's kernels, and transformers' default


def _empty(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape or like.shape, dtype=like.dtype, device=META)


def _present(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def short_conv(
    tape: Tape, x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None, **_: Any
) -> Tensor:
    batch, channels, steps = x.shape
    result = _empty(x, batch, steps, channels)
    op = tape.emit("short_conv", result, [x], [weight, bias], taps=weight.shape[-1])
    op.attributes["detail"] = activation
    return result.transpose(1, 2)


def _emit_scan(
    tape: Tape, kind: str, result: Tensor, inputs: list[Tensor], weights: list[Tensor], **sizes: int
) -> None:
    op = tape.emit(kind, result, inputs, weights, **sizes)
    op.inputs = [each for each in op.inputs if each.from_data]  # -exp(A_log) is too small to count
    op.shape = (sizes["steps"], sizes["heads"] * sizes["value_width"])


def selective_scan(
    tape: Tape,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    return_last_state: bool = False,
    **_: Any,
) -> Any:
    batch, channels, steps = x.shape
    result = _empty(x, batch, steps, channels)
    _emit_scan(
        tape, "selective_scan", result, _present(x, dt, B, C, z), _present(A, D, delta_bias),
        steps=steps, heads=channels, key_heads=1, key_width=A.shape[-1], value_width=1,
    )  # fmt: skip
    result = result.transpose(1, 2)
    return (result, _empty(x, batch, *A.shape)) if return_last_state else result


def chunk_scan(
    tape: Tape,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    dt_bias: Tensor | None = None,
    return_final_states: bool = False,
    **_: Any,
) -> Any:
    batch, steps, heads, width = x.shape
    _emit_scan(
        tape, "chunk_scan", result := _empty(x), [x, dt, B, C], _present(A, D, dt_bias),
        steps=steps, heads=heads, key_heads=B.shape[-2], key_width=B.shape[-1], value_width=width,
        chunk=chunk_size,
    )  # fmt: skip
    return (result, _empty(x, batch, heads, width, B.shape[-1])) if return_final_states else result


def delta_rule(
    tape: Tape,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    chunk_size: int = DELTA_CHUNK,
    output_final_state: bool = False,
    **_: Any,
) -> Any:
    batch, steps, heads, width = value.shape
    _emit_scan(
        tape, "delta_rule", result := _empty(value), [query, key, value, g, beta], [],
        steps=steps, heads=heads, key_heads=heads, key_width=key.shape[-1], value_width=width,
        chunk=chunk_size,
    )  # fmt: skip
    return result, _empty(value, batch, heads, key.shape[-1], width) if output_final_state else None


def _channel_scan(tape: Tape, inputs: list[Tensor], weights: list[Tensor]) -> Tensor:
    """A recurrence in which each channel keeps one number."""
    _, steps, channels = inputs[0].shape
    _emit_scan(
        tape, "selective_scan", result := _empty(inputs[0]), inputs, weights,
        steps=steps, heads=channels, key_heads=1, key_width=1, value_width=1,
    )  # fmt: skip
    return result


def rwkv(
    tape: Tape, decay: Tensor, first: Tensor, key: Tensor, value: Tensor, state: Any = None, **_: Any
) -> Any:
    return _channel_scan(tape, [value, key], [decay, first]), state


def gated_recurrence(tape: Tape, hidden_states: Tensor, recurrent_gate: Tensor, **_: Any) -> Any:
    return _channel_scan(tape, [hidden_states, recurrent_gate], []), None


def unfused(*_: Any, **__: Any) -> None:
    """Declines to run a whole layer as one call, so that its projections stay in sight."""


def attention(
    tape: Tape,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any = None,
    *_: Any,
    backend: str,
    dropout: float = 0,
    is_causal: bool | None = None,
    **named: Any,
) -> tuple[Tensor, None]:
    """transformers gives SDPA a mask only where a flag cannot say the same."""
    *batch, heads, queries, width = query.shape
    result, chosen = _empty(query, *batch, queries, heads, value.shape[-1]), named.get("indices")
    window = named.get("sliding_window") if chosen is None else chosen.shape[-1]
    biases = [
        tensor
        for tensor in tensors_in([attention_mask, named.get("position_bias")])
        if tensor.is_floating_point() and tape.value(tensor)
    ]
    has_mask = backend == "sdpa" and attention_mask is not None and not window
    tape.mixes_samples |= tape.batch.distinctive and key.shape[-2] == tape.batch.size
    tape.emit(
        "attention", result, [query, key, value, *biases, *_present(chosen)], [named.get("s_aux")],
        groups=tape.per_sample(math.prod(batch), query), heads=heads, kv_heads=key.shape[-3],
        key_width=width, value_width=value.shape[-1], queries=queries, keys=key.shape[-2],
        causal=bool(getattr(module, "is_causal", True) if is_causal is None else is_causal),
        window=window if isinstance(window, int) and 0 < window < key.shape[-2] else 0, dropout=dropout > 0,
        masked=chosen is not None or bool(biases) or has_mask, eager_only=backend == "eager",
    )  # fmt: skip
    return result, None


def as_indexer(tape: Tape, module: nn.Module) -> Callable[..., Any]:
    """Keeps the projections, and makes one operator of the scores and all that follows them."""
    forward = module.forward

    def record(*args: Any, **kwargs: Any) -> Any:
        start = len(tape.ops)
        chosen = forward(*args, **kwargs)
        scores = next((op for op in tape.ops[start:] if op.kind == "matmul"), None)
        heads = next((getattr(module, name) for name in ("n_heads", "num_heads") if hasattr(module, name)), 0)
        if (
            not (scores and heads and isinstance(chosen, Tensor))
            or chosen.is_floating_point()
            or chosen.dim() != 3
        ):
            return chosen
        fused: set[Op] = {scores}
        for op in tape.ops[start:]:
            if not fused.isdisjoint(op.inputs):
                fused.add(op)
        inputs = [
            op for op in tape.ops[start:] if op not in fused and op in ancestors(fused, fused.__contains__)
        ]
        tape.ops[start:] = [op for op in tape.ops[start:] if op not in fused]
        queries = chosen.shape[1]
        tape.emit(
            "indexer", result := _empty(chosen), [op for op in inputs if op.from_data] or scores.inputs,
            heads=heads, key_width=scores.attributes["depth"], queries=queries,
            keys=math.prod(scores.shape) // (heads * queries),
        )  # fmt: skip
        return result

    return record


STAND_INS: dict[str, Callable[..., Any]] = {
    "causal_conv1d_fn": short_conv,
    "mamba_selective_scan": selective_scan,
    "mamba2_chunk_scan": chunk_scan,
    "torch_chunk_gated_delta_rule": delta_rule,
    "chunk_kimi_delta_attention": delta_rule,
    "rwkv_linear_attention": rwkv,
    "mamba_inner_fn": unfused,
    "mamba2_split_conv1d_scan_combined": unfused,
}


def _needs_flash(source: ModuleType) -> bool:
    """Sinks are beyond SDPA, so such a model is eager unless the job names a flash kernel."""
    models = [
        each
        for each in vars(source).values()
        if isinstance(each, type) and each.__module__ == source.__name__ and hasattr(each, "_supports_sdpa")
    ]
    return any(getattr(each, "_supports_flash_attn", False) and not each._supports_sdpa for each in models)


@contextmanager
def standing_in(sources: list[ModuleType], tape: Tape) -> Iterator[None]:
    with ExitStack() as stack:
        for source in sources:
            stand_ins = {name: partial(function, tape) for name, function in STAND_INS.items()}
            if _needs_flash(source):
                stand_ins["eager_attention_forward"] = partial(attention, tape, backend="eager")
            for name in stand_ins.keys() & vars(source).keys():
                stack.enter_context(patch.object(source, name, stand_ins[name]))
            if functions := getattr(vars(source).get("ALL_ATTENTION_FUNCTIONS"), "_global_mapping", None):
                fused = {
                    name: partial(attention, tape, backend=name)
                    for name in functions
                    if name == "sdpa" or name.startswith("flash_attention")
                }
                stack.enter_context(patch.dict(functions, fused))
        yield
