"""A replica's parts in PyTorch."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from traincast.measuring.backend import DROPOUT_RATE, Function, Shape, Window

ACTIVATIONS: dict[str, Function] = {
    "exp": torch.exp,
    "exponential": torch.exp,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "swish": functional.silu,
    "hard_sigmoid": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
    "hard_silu": functional.hardswish,
    "log_softmax": lambda x: functional.log_softmax(x, -1),
    **{
        name: getattr(functional, name)
        for name in (
            *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish"),
            *("softplus", "softsign", "hardswish", "hardsigmoid", "hardtanh"),
        )
    },
}


def padded(layer: Function, padding: Shape) -> Function:
    sides = [side for total in reversed(padding) for side in (total // 2, total - total // 2)]
    return lambda x: layer(functional.pad(x, sides))


def batched_alike(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    batch = max(tensor.shape[0] for tensor in tensors)
    return [tensor if len(tensor) == batch else tensor.expand(batch, *tensor.shape[1:]) for tensor in tensors]


class Constant(nn.Module):
    value: Tensor

    def __init__(self, value: Tensor, trained: bool) -> None:
        super().__init__()
        if trained:
            self.value = nn.Parameter(value)
        else:
            self.register_buffer("value", value)

    def forward(self) -> Tensor:
        return self.value


class TorchBackend:
    channels_last = False

    def __init__(self, eager_attention: bool) -> None:
        self.modules = nn.ModuleList()
        self.eager_attention = eager_attention

    def keep(self, module: Any) -> Any:
        self.modules.append(module)
        return module

    def freeze(self, layer: Function) -> None:
        self.modules[-1].requires_grad_(False)

    def constant(self, shape: Shape, integer: bool, trained: bool) -> Function:
        value = torch.zeros(1, *shape, dtype=torch.long) if integer else torch.rand(1, *shape)
        layer: Function = self.keep(Constant(value, trained))
        return layer

    def linear(self, inputs: int, outputs: int, bias: bool, tied: Function | None) -> Function:
        layer: nn.Linear = self.keep(nn.Linear(inputs, outputs, bias))
        if isinstance(tied, nn.Embedding):
            layer.weight = tied.weight
        return layer

    def conv(self, window: Window, bias: bool) -> Function:
        kind = getattr(nn, f"Conv{'Transpose' if window.transposed else ''}{len(window.kernel)}d")
        each_side = tuple((total + 1) // 2 for total in window.padding)
        own = window.transposed or window.gives_target(each_side)
        sizes = window.source[0], window.target[0], window.kernel, window.stride
        layer: Function = self.keep(kind(*sizes, each_side if own else 0, groups=window.groups, bias=bias))
        return layer if own else padded(layer, window.padding)

    def pool(self, window: Window, maximum: bool) -> Function:
        kind = f"{'Max' if maximum else 'Avg'}Pool{len(window.kernel)}d"
        if window.is_global:
            whole: Function = getattr(nn, f"Adaptive{kind}")(1)
            return whole
        each_side = tuple((total + 1) // 2 for total in window.padding)
        small = all(2 * pad <= size for pad, size in zip(each_side, window.kernel, strict=True))
        own = small and window.gives_target(each_side)
        layer: Function = getattr(nn, kind)(window.kernel, window.stride, each_side if own else 0)
        return layer if own else padded(layer, window.padding)

    def recurrent(self, cell: str, inputs: int, units: int, biases: int) -> Function:
        kind = {"simple": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}[cell]
        layer = self.keep(kind(inputs, units, bias=biases > 0, batch_first=True))
        if biases == 1:  # as in Keras, where PyTorch has two
            layer.bias_hh_l0.requires_grad_(False)
        return lambda x: layer(x)[0]

    def embedding(self, rows: int, width: int) -> Function:
        layer: Function = self.keep(nn.Embedding(rows, width))
        return layer

    def norm(self, kind: str, shape: Shape, spatial: bool, weights: int) -> Function:
        layer: nn.Module
        if kind == "batch" and (spatial or len(shape) == 1):
            axes = max(1, len(shape) - 1)
            layer = getattr(nn, f"BatchNorm{axes}d")(shape[0], affine=weights > 0)
        elif spatial:
            layer = nn.GroupNorm(math.gcd(32, shape[0]), shape[0], affine=weights > 0)
        elif kind == "rms" and weights < 2 and hasattr(nn, "RMSNorm"):
            layer = nn.RMSNorm(shape[-1], elementwise_affine=weights > 0)
        else:
            layer = nn.LayerNorm(shape[-1], elementwise_affine=weights > 0)
        if weights == 1 and getattr(layer, "bias", None) is not None:
            layer.bias.requires_grad_(False)
        self.keep(layer)
        return layer

    def attention(self, causal: bool, dropout: bool) -> Function:
        rate = DROPOUT_RATE if dropout else 0.0

        def attend(*tensors: Tensor) -> Tensor:
            queries, keys, values = (tensor.transpose(1, 2) for tensor in batched_alike(tensors))
            shared_by = queries.shape[1] // keys.shape[1]
            if shared_by > 1:
                keys, values = keys.repeat_interleave(shared_by, 1), values.repeat_interleave(shared_by, 1)
            if self.eager_attention:
                scores = queries @ keys.transpose(2, 3) / math.sqrt(keys.shape[-1])
                mixed = functional.dropout(scores.softmax(-1), rate) @ values
            else:
                mixed = functional.scaled_dot_product_attention(queries, keys, values, None, rate, causal)
            return mixed.transpose(1, 2)

        return attend

    def activation(self, name: str) -> Function:
        return ACTIVATIONS.get(name, functional.gelu)

    def softmax(self, spatial: bool) -> Function:
        return nn.Softmax(1 if spatial else -1)

    def dropout(self) -> Function:
        return nn.Dropout(DROPOUT_RATE)

    def rotary(self) -> Function:
        return lambda x: 0.8 * x + 0.6 * x.roll(x.shape[-1] // 2, -1)

    def matmul(self) -> Function:
        return torch.matmul

    def combine(self, multiplies: bool) -> Function:
        return torch.mul if multiplies else torch.add

    def scale(self) -> Function:
        return lambda x: x * 1

    def mean(self, axis: int) -> Function:
        return lambda x: x.mean(axis) if x.is_floating_point() else x.amax(axis)

    def concatenate(self, axis: int) -> Function:
        return lambda *tensors: torch.cat(batched_alike(tensors), axis)

    def reshape(self, shape: Shape) -> Function:
        return lambda x: x.reshape(-1, *shape)

    def resize(self, have: Shape, want: Shape) -> Function:
        kept = (slice(None), *(slice(-size, None) for size in want))
        added = tuple(max(0, wanted - size) for size, wanted in zip(have, want, strict=True))
        return padded(lambda x: x[kept], added) if any(added) else lambda x: x[kept]

    def copy(self) -> Function:
        return torch.clone

    def to_batch(self) -> Function:
        return lambda x, like: x.expand(len(like), *x.shape[1:])

    def attach(self) -> Function:
        return lambda main, auxiliary: main + auxiliary.mean()
