"""What each of PyTorch's operators is in the graph. One with no rule here is split into those that PyTorch
builds it from. Dropout, attention and recurrent layers have rules because a GPU runs them whole."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .graph import SCANS, Op, Weight
from .hollow import META, mutates_first, shell_of, tensors_in
from .tape import Cell, Tape

ROUTER = re.compile(r"router|gate|moe|mlp|ffn")


class WantsIds(Exception):
    """An embedding was given the floating-point input that we made up."""


@dataclass
class Call:
    func: Any
    name: str  # without the underscores around it
    arguments: dict[str, Any]  # by the schema's names, with its defaults
    run: Callable[[], Any]

    def __getitem__(self, name: str) -> Any:
        return self.arguments.get(name)

    @property
    def first(self) -> Tensor:
        return next(tensors_in(self.arguments))

    @property
    def tensors(self) -> list[Tensor]:
        return list(tensors_in([value for name, value in self.arguments.items() if name != "out"]))

    @property
    def in_place(self) -> bool:
        return mutates_first(self.func)


Rule = Callable[[Tape, Call], Any]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def record(tape: Tape, call: Call, kind: str, **attributes: Any) -> Any:
    """For an operator that needs nothing but its tensors. Further results, such as indexes, are views."""
    result = call.run()
    made = [tensor for tensor in tensors_in(result) if tensor.numel() > 0]
    if made:
        in_place = call.in_place or call["out"] is not None
        op = tape.emit(kind, made[0], call.tensors, **{"detail": call.name, **attributes}, in_place=in_place)
        for tensor in made[1:]:
            tape.emit("view", tensor, [op])
    return result


def alias(tape: Tape, tensor: Tensor, result: Tensor) -> Tensor:
    tape.share(result, tape.cell(tensor))
    return result


def _per_axis(value: Any, axes: int) -> list[int]:
    sizes = list(value) if isinstance(value, list | tuple) else [value]
    return sizes * axes if len(sizes) == 1 else sizes


def _emit_channels_first(
    tape: Tape, kind: str, x: Tensor, result: Tensor, axes: int, parameters: Any, /, **attributes: Any
) -> Op:
    op = tape.emit(kind, result, [tape.shaped(x, tape.channels_first(x, axes))], parameters, **attributes)
    op.shape = tape.channels_first(result, axes)
    return op


# ---- Products ----


def _emit_linear(
    tape: Tape, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, depth: int
) -> None:
    outputs = weight.numel() // depth
    op = tape.emit("linear", result, [x], [weight, bias], in_features=depth, out_features=outputs)
    if not op.shape or op.shape[-1] != outputs:
        op.shape = (math.prod(op.shape) // outputs, outputs)


@rule("linear")
def linear(tape: Tape, call: Call) -> Any:
    x, weight = call["input"], call["weight"]
    if tape.from_data(weight):
        return NotImplemented
    if x.shape[-1] != weight.shape[-1]:
        raise RuntimeError(
            f"{tape.module or 'a linear layer'} takes {weight.shape[-1]} features, not {x.shape[-1]}"
        )
    result = torch.empty((*x.shape[:-1], *weight.shape[:-1]), dtype=x.dtype, device=META)
    _emit_linear(tape, result, x, weight, call["bias"], weight.shape[-1])
    return result


@rule("mm bmm mv dot addmm baddbmm addmv")
def product(tape: Tape, call: Call) -> Any:
    *added, left, right = call.tensors
    result = call.run()
    depth = left.shape[-1]
    for x, matrix in (left, right), (right, left):
        # A stack of copies of one matrix is that matrix.
        single = matrix.dim() < 3 or matrix.shape[0] == 1 or matrix.stride(0) == 0
        if single and isinstance(tape.value(matrix), Weight):
            one = matrix[0] if matrix.dim() == 3 else matrix
            tape.share(one, tape.cell(matrix))
            _emit_linear(tape, result, x, one, next(iter(added), None), depth)
            return result
    tape.emit("matmul", result, [left, right, *added], depth=depth)
    return result


@rule("convolution")
def convolution(tape: Tape, call: Call) -> Any:
    x, weight = call["input"], call["weight"]
    channels = weight.shape[0] if call["transposed"] else weight.shape[1] * call["groups"]
    if x.shape[1] != channels:
        layer = f"layer {tape.module}" if tape.module else "a convolution"
        raise RuntimeError(f"{layer} takes {channels} channels, not {x.shape[1]} (channels come first)")
    result = call.run()
    axes = weight.dim() - 2
    op = _emit_channels_first(
        tape, "conv", x, result, axes, [weight, call["bias"]],
        kernel=list(weight.shape[2:]), stride=_per_axis(call["stride"], axes),
        groups=call["groups"], transposed=call["transposed"],
    )  # fmt: skip
    op.geometry = {name: _per_axis(call[name], axes) for name in ("padding", "dilation")}
    return result


@rule("scaled_dot_product_attention")
def attention(tape: Tape, call: Call) -> Any:
    query, key, value, mask = call["query"], call["key"], call["value"], call["attn_mask"]
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        return NotImplemented  # PyTorch words the error
    # The fused kernels write heads innermost, which makes the usual transpose and reshape free.
    shape = [*query.shape[:-1], value.shape[-1]]
    has_heads = query.dim() > 3
    if has_heads:
        shape[-3:-1] = shape[-2], shape[-3]
    result = torch.empty(shape, dtype=query.dtype, device=META)
    result = result.transpose(-3, -2) if has_heads else result
    tape.mixes_samples |= tape.batch.distinctive and key.shape[-2] == tape.batch.size
    learnt_bias = [mask] if mask is not None and mask.is_floating_point() and tape.weights_of(mask)[0] else []
    tape.emit(
        "attention", result, [query, key, value, *learnt_bias],
        groups=tape.per_sample(math.prod(query.shape[: -3 if has_heads else -2]), query),
        heads=query.shape[-3] if has_heads else 1, kv_heads=key.shape[-3] if has_heads else 1,
        key_width=query.shape[-1], value_width=value.shape[-1], queries=query.shape[-2], keys=key.shape[-2],
        causal=call["is_causal"], dropout=call["dropout_p"] > 0,
    )  # fmt: skip
    return result


@rule("lstm gru rnn_tanh rnn_relu")
def recurrent(tape: Tape, call: Call) -> Any:
    x, states = call.first, list(tensors_in(call["hx"]))
    if states[0].shape[-1] != states[-1].shape[-1]:
        return NotImplemented  # an LSTM with projections is recorded step by step
    packed = call["batch_sizes"] is not None
    steps = len(call["batch_sizes"]) if packed else x.shape[1 if call["batch_first"] else 0]
    tape.mixes_samples |= tape.batch.distinctive and steps == tape.batch.size
    directions, units = 1 + call["bidirectional"], states[0].shape[-1]
    each = len(call["params"]) // (call["num_layers"] * directions)
    groups = iter([call["params"][at : at + each] for at in range(0, len(call["params"]), each)])

    def features(width: int) -> Tensor:
        return torch.empty((*call.first.shape[:-1], width), dtype=x.dtype, device=META)

    for layer in range(call["num_layers"]):
        if layer > 0 and call["train"] and call["dropout"] > 0:
            tape.emit("dropout", dropped := shell_of(x), [x])
            x = dropped
        halves = [features(units) for _ in range(directions)]
        for half in halves:
            tape.emit(
                "recurrent", half, [x, *(state for state in states if tape.value(state))], next(groups),
                cell=call.name if call.name in ("lstm", "gru") else "simple",
                steps=tape.per_sample(math.prod(x.shape[:-1]), x), in_features=x.shape[-1],
                out_features=units,
            )  # fmt: skip
        x = halves[0]
        if directions == 2:
            tape.emit("copy", x := features(2 * units), halves, detail="cat")
    last_states = [shell_of(state) for state in states]
    for state in last_states:
        tape.emit("slice", state, [x], detail="last_state")
    return x, *last_states


@rule("pack_padded_sequence")
def pack(tape: Tape, call: Call) -> Any:
    x = call["input"].transpose(0, 1) if call["batch_first"] else call["input"]
    result = torch.empty((x.shape[0] * x.shape[1], *x.shape[2:]), dtype=x.dtype, device=META)
    tape.emit("copy", result, [call["input"]], detail="pack")
    tape.note("packed sequences are all taken to be as long as the input")
    return result, torch.full((x.shape[0],), x.shape[1])


@rule("embedding")
def embedding(tape: Tape, call: Call) -> Any:
    if call["indices"].is_floating_point():
        raise WantsIds
    result = call.run()
    tape.emit("embedding", result, [call["indices"]], [call["weight"]], sparse=call["sparse"])
    return result


@rule("embedding_bag")
def embedding_bag(tape: Tape, call: Call) -> Any:
    weight, ids = call["weight"], call["indices"]
    bags = len(call["offsets"]) - call["include_last_offset"]
    rows, result = (
        torch.empty((n, weight.shape[1]), dtype=weight.dtype, device=META) for n in (len(ids), bags)
    )
    found = tape.emit("embedding", rows, [ids], [weight], sparse=call["sparse"])
    tape.emit("reduce", result, [found], detail="bag")
    return result, *(shell_of(ids) for _ in range(3))


# ---- Norms and pools ----


@rule("batch_norm group_norm instance_norm")
def channel_norm(tape: Tape, call: Call) -> Any:
    x, result = call["input"], shell_of(call["input"]).clone()
    for tensor in tensors_in([call["weight"], call["running_mean"]]):
        if tensor.numel() != x.shape[1]:
            raise RuntimeError(f"{tape.module or 'a norm'} takes {tensor.numel()} channels, not {x.shape[1]}")
    norm = "batch" if call.name == "batch_norm" else "group"
    _emit_channels_first(tape, "norm", x, result, x.dim() - 2, [call["weight"], call["bias"]], norm=norm)
    return result


@rule("layer_norm rms_norm")
def feature_norm(tape: Tape, call: Call) -> Any:
    x, sizes = call["input"], tuple(call["normalized_shape"])
    if x.shape[-len(sizes) :] != sizes:
        raise RuntimeError(
            f"{tape.module or 'a norm'} takes {list(sizes)}, not {list(x.shape[-len(sizes) :])}"
        )
    result = torch.empty(x.shape, dtype=x.dtype, device=META)
    tape.emit("norm", result, [x], [call["weight"], call["bias"]], norm=call.name.removesuffix("_norm"))
    return result


@rule(" ".join(f"{a}{b}_pool{n}d{c}" for a in ("", "adaptive_") for b in ("max", "avg") for n in "123"
               for c in ("", "_with_indices")))  # fmt: skip
def pool(tape: Tape, call: Call) -> Any:
    results = call.run()
    x, (result, *indexes) = call.first, tensors_in(results)
    axes = int(call.name.partition("_pool")[2][0])
    maximum = "max" in call.name
    if call["kernel_size"] is not None:
        kernel = _per_axis(call["kernel_size"], axes)
        stride = _per_axis(call["stride"] or kernel, axes)
        op = _emit_channels_first(
            tape, "pool", x, result, axes, (), kernel=kernel, stride=stride, maximum=maximum
        )
        op.geometry = {
            name: _per_axis(call[name] or base, axes) for name, base in (("padding", 0), ("dilation", 1))
        }
        op.geometry["ceil_mode"] = call["ceil_mode"]
    elif not maximum and math.prod(result.shape[-axes:]) == 1:
        op = tape.emit("reduce", result, [x], detail="mean")  # as PyTorch runs a global average
    else:
        op = _emit_channels_first(tape, "pool", x, result, axes, (), maximum=maximum)
    for tensor in indexes:
        tape.emit("view", tensor, [op])
    return results


# ---- Element by element ----

SAVES_OUTPUT = {"relu", "sigmoid", "tanh", "exp", "expm1", "sqrt", "rsqrt", "reciprocal"}
SAVES_OUTPUT_IN_PLACE = {"leaky_relu", "elu", "celu", "selu"}
SUMS = {"add": "add", "sub": "add", "rsub": "add", "neg": "negate", "masked_fill": "mask", "where": "where"}
SCALINGS = {"mul": "multiply", "div": "divide"}


@rule(
    "relu relu6 gelu silu mish hardswish hardsigmoid hardtanh leaky_relu elu celu selu softplus log_sigmoid "
    "hardshrink softshrink threshold rrelu glu prelu"
)
def activation(tape: Tape, call: Call) -> Any:
    result = call.run()
    tape.emit(
        "activation", result, [call.first], [call["weight"]], detail=call.name, in_place=call.in_place,
        saves_output=call.name in SAVES_OUTPUT or (call.in_place and call.name in SAVES_OUTPUT_IN_PLACE),
    )  # fmt: skip
    return result


@rule(
    "masked_fill floor_divide tril triu fill zero bernoulli uniform normal cumsum cumprod logcumsumexp "
    "complex polar weight_norm_interface"
)
def pointwise(tape: Tape, call: Call) -> Any:
    result = next(tensors_in(results := call.run()))
    tensors = [t for t in call.tensors if t.dim() > 0 or tape.value(t) or (call.in_place and t is call.first)]
    is_arithmetic = call.name in SUMS or call.name in SCALINGS or not result.is_floating_point()
    if len(tensors) == 1 and not is_arithmetic and torch.Tag.pointwise in call.func.tags:
        kind, attributes = "activation", {"saves_output": call.name in SAVES_OUTPUT}
    else:
        kind, attributes = "elementwise", {"multiplies": len(tensors) > 1 and call.name not in SUMS}
    weights = [tensor for tensor in tensors if isinstance(tape.value(tensor), Weight)][:1]
    operands = [tensor for tensor in tensors if not weights or tensor is not weights[0]]
    if result.numel() > 0:
        tape.emit(
            kind, result, operands or weights, weights if operands else (),
            detail=SUMS.get(call.name) or SCALINGS.get(call.name, call.name),
            in_place=call.in_place or call["out"] is not None, **attributes,
        )  # fmt: skip
    return results


@rule("dropout alpha_dropout feature_dropout feature_alpha_dropout native_dropout")
def dropout(tape: Tape, call: Call) -> Any:
    x = call.first
    result = x if call.in_place else shell_of(x).clone()
    if call["p"] == 0 or not call["train"]:
        result = x
    elif call.name.startswith("feature"):
        tape.emit("elementwise", result, [x], detail="dropout", in_place=call.in_place)
    else:
        tape.emit("dropout", result, [x], in_place=call.in_place)
    return (result, shell_of(x).bool()) if call.name == "native_dropout" else result


@rule("softmax log_softmax safe_softmax")
def softmax(tape: Tape, call: Call) -> Any:
    return record(tape, call, "softmax")


@rule(
    "sum mean amax amin aminmax max min argmax argmin prod var std var_mean std_mean norm linalg_vector_norm "
    "logsumexp any all nansum count_nonzero topk"
)
def reduce(tape: Tape, call: Call) -> Any:
    if tape.routes_evenly and call.name in ("topk", "max", "argmax") and ROUTER.search(tape.module):
        call.run = partial(_deal_tokens, tape, call.first.shape[-1], call["k"] or 1, call.run)
    return pointwise(tape, call) if len(call.tensors) > 1 else record(tape, call, "reduce")


def _deal_tokens(tape: Tape, experts: int, visits: int, run: Callable[[], Any]) -> Any:
    def deal(result: Tensor) -> Tensor:
        return (
            result
            if result.is_floating_point()
            else (torch.arange(result.numel()) % experts).view(result.shape)
        )

    tape.routed_share = visits / experts  # the last choice is the experts'; one before may be among groups
    tape.note(("tokens are shared evenly among the experts", "detail"))
    results = run()
    return deal(results) if isinstance(results, Tensor) else tuple(map(deal, results))


# ---- Moving elements ----


@rule(
    "clone copy stack roll flip repeat pad constant_pad_nd index index_select index_put index_add index_copy "
    "gather scatter scatter_add masked_scatter pixel_shuffle pixel_unshuffle channel_shuffle im2col col2im "
    "max_unpool2d max_unpool3d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d "
    "upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d upsample_nearest_exact2d "
    "upsample_bilinear2d_aa upsample_bicubic2d_aa repeat_interleave searchsorted"
)
def copy(tape: Tape, call: Call) -> Any:
    return record(tape, call, "copy")


def _is_scan(value: Op | Weight | None) -> bool:
    return isinstance(value, Op) and value.kind in SCANS


@rule("cat")
def cat(tape: Tape, call: Call) -> Any:
    filled = [tensor for tensor in call.tensors if tensor.numel() > 0]
    # Joining to nothing is how a cache for generation starts, and training does without that.
    is_idle = len(filled) == 1 and (len(call.tensors) > 1 or _is_scan(tape.value(filled[0])))
    return alias(tape, filled[0], call.run()) if is_idle else copy(tape, call)


@rule("to_copy")
def cast(tape: Tape, call: Call) -> Any:
    """The job's precision and device decide these, not the code's casts."""
    if (call["dtype"] or call.first.dtype).is_floating_point == call.first.is_floating_point():
        return alias(tape, call.first, call.run())
    return record(tape, call, "elementwise", detail="cast")


@rule("detach")
def detach(tape: Tape, call: Call) -> Any:
    if not isinstance(tape.value(call.first), Op):
        return alias(tape, call.first, call.run())
    return record(tape, call, "view", detached=True)


@rule("unsafe_view")
def view(tape: Tape, call: Call) -> Any:
    x, results = call.first, call.run()
    whole = tape.cell(x)
    for result in tensors_in(results):
        is_part = 0 < result.numel() < x.numel() and isinstance(whole.value, Op)
        if is_part or (result.numel() > x.numel() and call.name in ("unfold", "as_strided")):
            kind = "view" if isinstance(results, list | tuple) else "slice"
            tape.emit(kind, result, [x], detail=call.name)
            tape.cell(result).whole = whole
        elif result is not x:
            alias(tape, x, result)
    return results


RULES.update(dict.fromkeys(["unsafe_split", "unsafe_split_with_sizes"], view))


@rule(
    "zeros_like ones_like full_like empty_like rand_like randn_like randint_like new_zeros new_ones new_full "
    "new_empty new_empty_strided"
)
def fresh(tape: Tape, call: Call) -> Any:
    """These take nothing but a tensor's shape or type."""
    tape.share(result := call.run(), Cell(None))
    return result


@rule(
    "cross_entropy_loss nll_loss_nd nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div "
    "poisson_nll_loss "
    "binary_cross_entropy binary_cross_entropy_with_logits ctc_loss"
)
def loss(tape: Tape, call: Call) -> Any:
    """The forecast adds the job's own loss to the model's output."""
    x = call.first
    if isinstance(op := tape.value(x), Op):
        tape.scored.append(op)
    unreduced = x.shape if call["target"] is None else call["target"].shape
    shape = (x.shape[1],) if call.name == "ctc_loss" else unreduced
    return torch.empty(shape if call["reduction"] == 0 else (), dtype=x.dtype, device=META)
