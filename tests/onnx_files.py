"""Writes ONNX files with no package, so that the quick tests need none. Field numbers are onnx.proto's."""

import math
import struct

FLOAT, INT64, BOOL = 1, 7, 9


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def header(number, size):
    return varint(number << 3 | 2) + varint(size)


def field(number, *values):
    parts = []
    for value in values:
        data = value.encode() if isinstance(value, str) else value
        parts.append(
            varint(number << 3) + varint(data) if isinstance(data, int) else header(number, len(data)) + data
        )
    return b"".join(parts)


def tensor(name, shape, kind=FLOAT):
    """A tensor without its data."""
    return field(1, *shape) + field(2, kind) + field(8, name)


def weight(name, *shape):
    return tensor(name, shape) + field(9, bytes(4 * math.prod(shape)))


def numbers(name, values):
    """A scalar or a list, of integers or of floats."""
    items = values if isinstance(values, list) else [values]
    kind, code = (FLOAT, "f") if isinstance(items[0], float) else (INT64, "q")
    shape = [len(items)] if isinstance(values, list) else []
    return tensor(name, shape, kind) + field(9, struct.pack(f"<{len(items)}{code}", *items))


def external(name, shape, location, offset=0, kind=FLOAT):
    entries = [
        field(1, key) + field(2, value) for key, value in [("location", location), ("offset", str(offset))]
    ]
    return tensor(name, shape, kind) + field(13, *entries) + field(14, 1)


def info(name, shape, kind=FLOAT):
    dims = field(1, *(field(2 if isinstance(size, str) else 1, size) for size in shape))
    return field(1, name) + field(2, field(1, field(1, kind) + field(2, dims)))


def attribute(name, value):
    """Bytes are a graph, and a string that starts with @ refers to the attribute of a function's call."""
    if isinstance(value, str) and value.startswith("@"):
        return field(1, name) + field(21, value[1:])
    if isinstance(value, float) or (isinstance(value, list) and isinstance(value[0], float)):
        number, items = (2, [value]) if isinstance(value, float) else (7, value)
        return field(1, name) + b"".join(varint(number << 3 | 5) + struct.pack("<f", item) for item in items)
    number = {int: 3, str: 4, bytes: 6, list: 8}[type(value)]
    return field(1, name) + field(number, *(value if number == 8 else [value]))


def node(text, domain="", **attributes):
    """From "y = Gemm x w b", where _ is an input that is left out."""
    outputs, call = text.split(" = ")
    kind, *inputs = call.split()
    described = field(1, *(name.strip("_") for name in inputs)) + field(2, *outputs.split()) + field(4, kind)
    return described + field(5, *(attribute(*item) for item in attributes.items())) + field(7, domain)


def graph(inputs, nodes, initializers=(), declared=(), output="y"):
    nodes = [node(each) if isinstance(each, str) else each for each in nodes]
    parts = field(1, *nodes), field(5, *initializers), field(11, *inputs), field(12, field(1, output))
    return b"".join(parts) + field(13, *declared)


VERSION, OPSET = field(1, 8), field(8, field(2, 17))


def model(*parts, functions=(), **options):
    return VERSION + field(7, graph(*parts, **options)) + OPSET + field(25, *functions)


def small_cnn():
    """Takes samples of 3 x height x width, and has 4*3*3*3 + 4 + 4 + 4 + 4*5 + 5 = 145 parameters."""
    nodes = [
        node("c = Conv x kernel bias", strides=[2, 2], pads=[1, 1, 1, 1]),
        "n = BatchNormalization c scale shift mean variance",
        "r = Relu n",
        "u = Resize r _ scales",
        node("p = MaxPool u", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        "g = GlobalAveragePool p",
        "f = Flatten g",
        node("y = Gemm f matrix offset", transB=1),
    ]
    stored = [weight(name, 4) for name in ("bias", "scale", "shift", "mean", "variance")]
    stored += [weight("kernel", 4, 3, 3, 3), weight("matrix", 5, 4), weight("offset", 5)]
    return model([info("x", ["N", 3, "H", "W"])], nodes, [*stored, numbers("scales", [1.0, 1.0, 2.0, 2.0])])


def small_transformer():
    """Two heads of width 4 on token ids, spelt out as exporters do."""
    nodes = [
        "e = Gather table ids",
        node("mean = ReduceMean e", axes=[-1]),
        *[
            "centred = Sub e mean",
            "squared = Pow centred two",
            node("variance = ReduceMean squared", axes=[-1]),
        ],
        *["padded = Add variance two", "spread = Sqrt padded", "plain = Div centred spread"],
        *[
            "scaled = Mul plain scale",
            "n = Add scaled shift",
            "product = MatMul n packed",
            "qkv = Add bias product",
        ],
        *[
            "shape = Shape n",
            "leading = Slice shape start stop",
            node("split = Concat leading heads", axis=0),
        ],
        node("q k v = Split qkv", axis=2),
        *(f"{name}4 = Reshape {name} split" for name in "qkv"),
        *(
            node(f"{name}t = Transpose {name}4", perm=[0, 2, 3, 1] if name == "k" else [0, 2, 1, 3])
            for name in "qkv"
        ),
        *[
            "scores = MatMul qt kt",
            "cooled = Div scores two",
            "shares = Softmax cooled",
            "mixed = MatMul shares vt",
        ],
        *[node("back = Transpose mixed", perm=[0, 2, 1, 3]), "h = Reshape back shape"],
        *[
            "narrow = Div h two",
            "erf = Erf narrow",
            "gate = Add erf two",
            "gated = Mul h gate",
            "g = Mul gated two",
        ],
        *["head = Transpose table", "y = MatMul g head"],
    ]
    stored = [weight("table", 50, 8), weight("scale", 8), weight("shift", 8), weight("packed", 8, 24)]
    stored += [weight("bias", 24), numbers("two", 2.0), numbers("start", [0]), numbers("stop", [2])]
    return model([info("ids", ["batch", "steps"], INT64)], nodes, [*stored, numbers("heads", [-1, 4])])


def small_recurrent():
    """A bidirectional LSTM of 6 units on 7 steps of 4 features, with the steps before the batch."""
    nodes = [
        "all last = LSTM x w r b",
        node("sum = Einsum last out", equation="dbu,duo->bo"),
        "y = Pad sum pads",
    ]
    stored = [weight("w", 2, 24, 4), weight("r", 2, 24, 6), weight("b", 2, 48), weight("out", 2, 6, 3)]
    return model([info("x", [7, 5, 4])], nodes, [*stored, numbers("pads", [0, 1, 0, 1])])
