"""A replica's parts in Keras 3."""

import math
from typing import Any

import keras
from keras import layers, ops

from traincast.measuring.backend import DROPOUT_RATE, Function, Shape, Window

ACTIVATION_NAMES = {"exp": "exponential", "hardswish": "hard_swish", "hardsigmoid": "hard_sigmoid"}


def padding_of(window: Window) -> str | None:
    """Keras's word for the window's padding, if it has one."""
    if not any(window.padding):
        return "valid"
    same = tuple(math.ceil(side / step) for side, step in zip(window.source[1:], window.stride, strict=True))
    return "same" if same == window.target[1:] else None


def padded(layer: Function, padding: Shape) -> Function:
    sides = [(0, 0), *((total // 2, total - total // 2) for total in padding), (0, 0)]
    return lambda x: layer(ops.pad(x, sides))


def batched_alike(tensors: tuple[Any, ...]) -> list[Any]:
    batch = max(tensor.shape[0] for tensor in tensors)
    return [x if x.shape[0] == batch else ops.repeat(x, batch, 0) for x in tensors]


def training(layer: Any) -> Function:
    return lambda x: layer(x, training=True)


class KerasBackend:
    channels_last = True

    def __init__(self) -> None:
        self.layers: list[Any] = []

    def keep(self, layer: Any, shape: Shape) -> Function:
        layer.build((None, *shape))
        self.layers.append(layer)
        function: Function = layer
        return function

    def freeze(self, layer: Function) -> None:
        self.layers[-1].trainable = False

    def constant(self, shape: Shape, integer: bool, trained: bool) -> Function:
        if not trained:
            return lambda: ops.zeros(
                (1, *shape), "int32" if integer else keras.config.dtype_policy().compute_dtype
            )
        holder = layers.Layer()
        weight = holder.add_weight((1, *shape), "random_uniform")
        self.keep(holder, shape)
        return lambda: ops.cast(weight, holder.compute_dtype)

    def linear(self, inputs: int, outputs: int, bias: bool, tied: Function | None) -> Function:
        if not isinstance(tied, layers.Embedding):
            return self.keep(layers.Dense(outputs, use_bias=bias), (inputs,))
        shift = self.constant((outputs,), False, True) if bias else None

        def project(x: Any) -> Any:
            product = ops.matmul(x, ops.transpose(ops.cast(tied.embeddings, x.dtype)))
            return product + shift() if shift else product

        return project

    def conv(self, window: Window, bias: bool) -> Function:
        axes, channels, filters = len(window.kernel), window.source[0], window.target[0]
        padding = padding_of(window)
        options = {"strides": window.stride, "padding": padding or "valid", "use_bias": bias}
        if window.transposed:
            layer = getattr(layers, f"Conv{axes}DTranspose")(filters, window.kernel, **options)
        elif 1 < window.groups == channels and axes < 3:
            depthwise = getattr(layers, f"DepthwiseConv{axes}D")
            layer = depthwise(window.kernel, depth_multiplier=filters // channels, **options)
        else:
            layer = getattr(layers, f"Conv{axes}D")(filters, window.kernel, groups=window.groups, **options)
        kept = self.keep(layer, (*(None,) * axes, channels))  # type: ignore[arg-type]
        return kept if padding else padded(kept, window.padding)

    def pool(self, window: Window, maximum: bool) -> Function:
        kind = f"{'Max' if maximum else 'Average'}Pooling{len(window.kernel)}D"
        padding = padding_of(window)
        if window.is_global:
            return self.keep(getattr(layers, f"Global{kind}")(keepdims=True), window.source)
        layer = self.keep(
            getattr(layers, kind)(window.kernel, window.stride, padding or "valid"), window.source
        )
        return layer if padding else padded(layer, window.padding)

    def recurrent(self, cell: str, inputs: int, units: int, biases: int) -> Function:
        kind = {"simple": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[cell]
        options = {"reset_after": biases != 1} if cell == "gru" else {}
        return self.keep(kind(units, use_bias=biases > 0, return_sequences=True, **options), (1, inputs))

    def embedding(self, rows: int, width: int) -> Function:
        return self.keep(layers.Embedding(rows, width), ())

    def norm(self, kind: str, shape: Shape, spatial: bool, weights: int) -> Function:
        options = {"scale": weights > 0, "center": weights > 1}
        if kind == "batch":
            return training(self.keep(layers.BatchNormalization(**options), shape))
        if kind == "group":
            return self.keep(layers.GroupNormalization(math.gcd(32, shape[-1]), **options), shape)
        return self.keep(layers.LayerNormalization(**options), shape)

    def attention(self, causal: bool, dropout: bool) -> Function:
        drop: Function = self.dropout() if dropout else lambda x: x

        def attend(*tensors: Any) -> Any:
            queries, keys, values = batched_alike(tensors)
            shared_by = queries.shape[2] // keys.shape[2]
            if shared_by > 1:
                keys, values = ops.repeat(keys, shared_by, 2), ops.repeat(values, shared_by, 2)
            scores = ops.einsum("bqhw,bkhw->bhqk", queries, keys) / math.sqrt(keys.shape[-1])
            return ops.einsum("bhqk,bkhw->bqhw", drop(ops.softmax(scores)), values)

        return attend

    def activation(self, name: str) -> Function:
        function: Function = getattr(keras.activations, ACTIVATION_NAMES.get(name, name), ops.gelu)
        return function

    def softmax(self, spatial: bool) -> Function:
        return lambda x: ops.softmax(x, -1)

    def dropout(self) -> Function:
        return training(self.keep(layers.Dropout(DROPOUT_RATE), ()))

    def rotary(self) -> Function:
        return lambda x: 0.8 * x + 0.6 * ops.roll(x, x.shape[-1] // 2, -1)

    def matmul(self) -> Function:
        function: Function = ops.matmul
        return function

    def combine(self, multiplies: bool) -> Function:
        function: Function = ops.multiply if multiplies else ops.add
        return function

    def scale(self) -> Function:
        return lambda x: x * 2

    def mean(self, axis: int) -> Function:
        return lambda x: ops.mean(x, axis)

    def concatenate(self, axis: int) -> Function:
        return lambda *tensors: ops.concatenate(batched_alike(tensors), axis)

    def reshape(self, shape: Shape) -> Function:
        return lambda x: ops.reshape(x, (x.shape[0], *shape))

    def resize(self, have: Shape, want: Shape) -> Function:
        kept = (slice(None), *(slice(-size, None) for size in want))
        added = [(0, max(0, wanted - size)) for size, wanted in zip(have, want, strict=True)]
        grows = any(after for _, after in added)
        return lambda x: ops.pad(x[kept], [(0, 0), *added]) if grows else x[kept]

    def copy(self) -> Function:
        function: Function = ops.copy
        return function

    def to_batch(self) -> Function:
        return lambda x, like: ops.repeat(x, like.shape[0], 0)

    def attach(self) -> Function:
        return lambda main, auxiliary: main + ops.mean(auxiliary)
