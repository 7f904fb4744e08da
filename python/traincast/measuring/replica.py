"""Builds a trainable network from an operator graph, out of either framework's own layers.

It has the graph's operators, shapes and weights, so it costs what the model costs. It need not compute the
same function: the graph does not say in which order a view or a copy puts the elements.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from traincast.measuring.backend import Backend, Function, Op, Shape, UnsupportedError, Window

Step = tuple[Function, tuple[int, ...], tuple[int, ...]]  # a function, the slots it reads, those it frees


@dataclass(frozen=True)
class Value:
    slot: int
    shape: Shape  # of one sample, as the graph gives it
    spatial: bool = False  # its first axis is channels, which Keras keeps last


@dataclass(frozen=True)
class Input:
    shape: Shape
    integer: bool


@dataclass(frozen=True)
class Replica:
    inputs: list[Input]
    steps: list[Step]
    output_shape: Shape

    def __call__(self, inputs: Sequence[Any]) -> Any:
        slots = list(inputs)
        for function, reads, frees in self.steps:
            slots.append(function(*[slots[slot] for slot in reads]))
            for slot in frees:
                slots[slot] = None
        return slots[-1]


def is_spatial(op: Op) -> bool:
    return op["kind"] in ("conv", "pool") or (op.get("norm") in ("batch", "group") and len(op["shape"]) > 1)


def broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) == len(to) and all(size in (1, wanted) for size, wanted in zip(shape, to, strict=True))


class Builder:
    """Has a method `add_KIND` for each kind of operator. Those that it lacks are copies."""

    def __init__(self, graph: dict[str, Any], backend: Backend) -> None:
        self.graph = graph
        self.backend = backend
        self.inputs = [index for index, op in enumerate(graph["ops"]) if op["kind"] == "input"]
        self.calls: list[tuple[Function, tuple[int, ...]]] = []
        self.layers: dict[tuple[Any, ...], Function] = {}
        self.copy_of_block = 0

    def stored(self, shape: Shape, spatial: bool) -> Shape:
        return shape[1:] + shape[:1] if spatial and self.backend.channels_last else shape

    def emit(self, function: Function, reads: Sequence[Value], shape: Shape, spatial: bool = False) -> Value:
        self.calls.append((function, tuple(value.slot for value in reads)))
        return Value(len(self.inputs) + len(self.calls) - 1, shape, spatial)

    def fit(self, value: Value, shape: Shape, spatial: bool = False) -> Value:
        """The value in another shape: reshaped if that is enough, else cut or padded."""
        have, want = self.stored(value.shape, value.spatial), self.stored(shape, spatial)
        if have == want:
            return replace(value, shape=shape, spatial=spatial)
        if math.prod(have) == math.prod(want):
            return self.emit(self.backend.reshape(want), [value], shape, spatial)
        if len(have) == len(want):
            return self.emit(self.backend.resize(have, want), [value], shape, spatial)
        flat = self.fit(self.fit(value, (math.prod(have),)), (math.prod(want),))
        return self.fit(flat, shape, spatial)

    def sizes(self, op: Op) -> list[int]:
        return [self.graph["weights"][index]["elements"] for index in op["weights"]]

    def layer(self, op: Op, make: Callable[[], Function]) -> Function:
        """Operators that share weights share the layer."""
        if not op["weights"]:
            return make()
        key = self.key(op["kind"], op)
        if key not in self.layers:
            self.layers[key] = make()
            if self.graph["weights"][op["weights"][0]]["frozen"]:
                self.backend.freeze(self.layers[key])
        return self.layers[key]

    def key(self, kind: str, op: Op) -> tuple[Any, ...]:
        weight = op["weights"][0]
        return kind, weight, self.copy_of_block if self.graph["weights"][weight]["copies"] > 1 else 0

    def add_constant(self, op: Op, shape: Shape, _: list[Value]) -> Value:
        held = (self.sizes(op)[0],) if op["weights"] else shape
        made = self.layer(op, lambda: self.backend.constant(held, op["integer"], bool(op["weights"])))
        value = self.fit(self.emit(made, [], held), shape)
        return value if op["unbatched"] else self.emit(self.backend.to_batch(), [value, Value(0, ())], shape)

    def add_linear(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        if op["experts"]:
            raise UnsupportedError("a mixture of experts needs its own code: give FILE.py:FUNCTION")
        rows = shape[:-1] if shape[-1:] == (op["outputs"],) else (math.prod(shape) // op["outputs"],)
        x = self.fit(xs[0], (*rows, op["features"]))
        tied = self.layers.get(self.key("embedding", op)) if op["weights"] else None
        bias = len(op["weights"]) > 1
        made = self.layer(op, lambda: self.backend.linear(op["features"], op["outputs"], bias, tied))
        return self.fit(self.emit(made, [x], (*rows, op["outputs"])), shape)

    def add_window(self, op: Op, shape: Shape, x: Value, make: Callable[[Window], Function]) -> Value:
        window = Window.between(op, x.shape, shape)
        source, target = self.fit(x, window.source, True), window.target
        return self.fit(self.emit(self.layer(op, lambda: make(window)), [source], target, True), shape, True)

    def add_conv(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.add_window(
            op, shape, xs[0], lambda window: self.backend.conv(window, len(op["weights"]) > 1)
        )

    def add_pool(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.add_window(op, shape, xs[0], lambda window: self.backend.pool(window, op["maximum"]))

    def add_matmul(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        *groups, rows, columns = (1,) * (2 - len(shape)) + shape
        left = self.fit(xs[0], (*groups, rows, op["depth"]))
        right = self.fit(xs[-1], (*groups, op["depth"], columns))
        return self.fit(self.emit(self.backend.matmul(), [left, right], (*groups, rows, columns)), shape)

    def add_attention(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        heads, kv_heads = op["groups"] * op["heads"], op["groups"] * op["kv_heads"]
        queries = self.fit(xs[0], (op["queries"], heads, op["key_width"]))
        keys = self.fit(xs[1 % len(xs)], (op["keys"], kv_heads, op["key_width"]))
        values = self.fit(xs[2 if len(xs) > 2 else -1], (op["keys"], kv_heads, op["value_width"]))
        attend = self.backend.attention(op["causal"], op["dropout"])
        return self.fit(
            self.emit(attend, [queries, keys, values], (op["queries"], heads, op["value_width"])), shape
        )

    def add_recurrent(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        steps, inputs, units = op["steps"], op["features"], op["units"]
        gates = units * {"simple": 1, "gru": 3, "lstm": 4}[op["cell"]]
        biases = sum(self.sizes(op)) // gates - inputs - units
        made = self.layer(op, lambda: self.backend.recurrent(op["cell"], inputs, units, biases))
        x = self.fit(xs[0], (steps, inputs))
        return self.fit(self.emit(made, [x], (steps, units)), shape)

    def add_embedding(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        made = self.layer(op, lambda: self.backend.embedding(self.sizes(op)[0] // shape[-1], shape[-1]))
        ids = xs[0] if xs else self.emit(self.backend.constant(shape[:-1], True, False), [], shape[:-1])
        return self.emit(made, [self.fit(ids, shape[:-1])], shape)

    def add_norm(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        spatial, sizes = is_spatial(op), self.sizes(op)
        width = shape[0] if spatial else shape[-1]
        normed = shape
        if sizes and sizes[0] != width:  # over another axis than usual
            normed, spatial = (math.prod(shape) // sizes[0], sizes[0]), False
        trained = sum(not self.graph["weights"][index]["frozen"] for index in op["weights"])
        stored = self.stored(normed, spatial)
        made = self.layer(op, lambda: self.backend.norm(op["norm"], stored, spatial, min(trained, 2)))
        return self.fit(self.emit(made, [self.fit(xs[0], normed, spatial)], normed, spatial), shape, spatial)

    def map(self, function: Function, shape: Shape, x: Value) -> Value:
        spatial = x.spatial and len(shape) == len(x.shape)
        return self.emit(function, [self.fit(x, shape, spatial)], shape, spatial)

    def weigh(self, op: Op, value: Value, multiplies: bool) -> Value:
        """Applies the weight that an element-wise operator holds, if any."""
        if not op["weights"]:
            return value
        size = self.sizes(op)[0]
        rows = self.fit(value, (max(1, math.prod(value.shape) // size), size))
        weight = self.emit(
            self.layer(op, lambda: self.backend.constant((1, size), False, True)), [], (1, size)
        )
        weighed = self.emit(self.backend.combine(multiplies), [rows, weight], rows.shape)
        return self.fit(weighed, value.shape, value.spatial)

    def add_activation(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.weigh(op, self.map(self.backend.activation(op["detail"] or "relu"), shape, xs[0]), True)

    def add_softmax(self, _: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.map(self.backend.softmax(xs[0].spatial), shape, xs[0])

    def add_dropout(self, _: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.map(self.backend.dropout(), shape, xs[0])

    def add_rotary(self, _: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.map(self.backend.rotary(), shape, xs[0])

    def add_elementwise(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        spatial = any(x.spatial and len(x.shape) == len(shape) for x in xs)
        operands = []
        for x in xs:
            padded = (1,) * (len(shape) - len(x.shape)) + x.shape
            operands.append(self.fit(x, padded if broadcasts(padded, shape) else shape, spatial))
        operands.sort(key=lambda operand: -math.prod(operand.shape))
        total = self.fit(operands[0], shape, spatial)
        if len(operands) == 1 and not op["weights"]:
            return self.emit(self.backend.scale(), [total], shape, spatial)
        for operand in operands[1:]:
            total = self.emit(self.backend.combine(op["multiplies"]), [total, operand], shape, spatial)
        return self.weigh(op, total, op["multiplies"])

    def add_reduce(self, _: Op, shape: Shape, xs: list[Value]) -> Value:
        kept = math.prod(shape)
        summed = max(1, math.prod(xs[0].shape) // kept)
        rows = self.fit(xs[0], (kept, summed), xs[0].spatial)
        axis = 1 if rows.spatial and self.backend.channels_last else 2
        return self.fit(self.emit(self.backend.mean(axis), [rows], (kept,)), shape, rows.spatial)

    def add_view(self, _: Op, shape: Shape, xs: list[Value]) -> Value:
        return self.fit(xs[0], shape, xs[0].spatial and xs[0].shape[:1] == shape[:1])

    def add_slice(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        is_one_step = xs[0].shape[1:] == shape and not xs[0].spatial
        return self.add_view(op, shape, [self.fit(xs[0], (1, *shape))] if is_one_step else xs)

    def add_copy(self, op: Op, shape: Shape, xs: list[Value]) -> Value:
        if not xs:
            return self.add_constant(op, shape, xs)
        spatial = any(x.spatial for x in xs) and len(xs[0].shape) == len(shape)
        if len(xs) == 1 and math.prod(xs[0].shape) != math.prod(shape):
            return self.fit(xs[0], shape, spatial)
        if len(xs) == 1:
            return self.map(self.backend.copy(), shape, xs[0])
        target = self.stored(shape, spatial)
        for axis, size in enumerate(target):
            parts = [self.stored(x.shape, spatial) for x in xs]
            others = all(
                part[:axis] + part[axis + 1 :] == target[:axis] + target[axis + 1 :] for part in parts
            )
            if (
                others
                and all(len(part) == len(target) for part in parts)
                and sum(p[axis] for p in parts) == size
            ):
                pieces = [self.fit(x, x.shape, spatial) for x in xs]
                return self.emit(self.backend.concatenate(axis + 1), pieces, shape, spatial)
        flat = [self.fit(x, (math.prod(x.shape),)) for x in xs]
        return self.fit(self.emit(self.backend.concatenate(1), flat, (sum(x.shape[0] for x in flat),)), shape)

    def add_block(self, block: dict[str, Any], values: dict[int, Value]) -> None:
        ops = self.graph["ops"]
        members = [
            i for i in range(block["first_op"], block["first_op"] + block["op_count"]) if i not in values
        ]
        outer = [source for i in members for source in ops[i]["inputs"] if source < block["first_op"]]
        # Each repeat takes the last one's result in place of the first outer tensor of that shape.
        carried = next((i for i in outer if ops[i]["shape"] == ops[members[-1]]["shape"]), None)
        replaced: dict[int, Value] = {}
        for self.copy_of_block in range(block["repeat"]):
            for index in members:
                op = ops[index]
                sources = [replaced.get(source, values[source]) for source in op["inputs"]]
                add = getattr(self, f"add_{op['kind']}", self.add_copy)
                values[index] = add(op, tuple(op["shape"]), sources)
            replaced = {} if carried is None else {carried: values[members[-1]]}

    def build(self) -> Replica:
        ops = self.graph["ops"]
        first_layer = next((op for op in ops if op["weights"] or op["kind"] == "pool"), ops[0])
        values = {
            index: Value(slot, tuple(ops[index]["shape"]), is_spatial(first_layer))
            for slot, index in enumerate(self.inputs)
        }
        inputs = [
            Input(self.stored(value.shape, value.spatial), ops[i]["integer"]) for i, value in values.items()
        ]
        for block in self.graph["blocks"]:
            self.add_block(block, values)
        output = values[len(ops) - 1]
        read = {source for op in ops for source in op["inputs"]}
        for index, op in enumerate(ops[:-1]):
            if index not in read and op["weights"]:  # an auxiliary head, which is trained too
                output = self.emit(
                    self.backend.attach(), [output, values[index]], output.shape, output.spatial
                )
        self.emit(lambda x: x, [output], output.shape)
        last_reader = {slot: step for step, (_, reads) in enumerate(self.calls) for slot in reads}
        steps = [
            (function, reads, tuple(slot for slot in reads if last_reader[slot] == step))
            for step, (function, reads) in enumerate(self.calls)
        ]
        return Replica(inputs, steps, self.stored(output.shape, output.spatial) or (1,))


def build_replica(graph: dict[str, Any], backend: Backend) -> Replica:
    return Builder(graph, backend).build()
