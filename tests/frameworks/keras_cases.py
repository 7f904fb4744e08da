"""Models for Keras 2 or 3 to build, and Keras's own counts of them."""

import math

ACTIVATIONS = [
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
    "selu",
    "elu",
    "exponential",
    None,
]


def random_window(random, axes):
    def sizes(most):
        return random.choice([random.randint(1, most), [random.randint(1, most) for _ in range(axes)]])

    kinds = [
        "Conv{}D",
        "Conv{}DTranspose",
        "MaxPooling{}D",
        "AveragePooling{}D",
        "ZeroPadding{}D",
        "Cropping{}D",
    ]
    kinds += ["UpSampling{}D"] + ["DepthwiseConv{}D", "SeparableConv{}D"] * (axes < 3)
    kind = random.choice(kinds).format(axes)
    layer = {"type": kind}
    if "Conv" in kind or "Pooling" in kind:
        layer["padding"] = random.choice(["valid", "same"])
        layer["kernel_size" if "Conv" in kind else "pool_size"] = sizes(3)
        layer[random.choice(["strides", "dilation_rate"]) if "Conv" in kind else "strides"] = random.randint(
            1, 2
        )
    if "Conv" in kind:
        layer |= {"use_bias": random.random() < 0.5, "activation": random.choice(ACTIVATIONS)}
        layer |= {} if "Depthwise" in kind else {"filters": 2 * random.randint(1, 4)}
        layer |= {} if kind.startswith("Conv") else {"depth_multiplier": random.randint(1, 3)}
        layer |= {"groups": random.randint(1, 2)} if kind == f"Conv{axes}D" else {}
    if "Padding" in kind:
        layer["padding"] = [1, 2] if axes == 1 else [[random.randint(0, 2), 1] for _ in range(axes)]
    if "Cropping" in kind:
        layer["cropping"] = 1
    return layer


def random_recurrent(random):
    layer = {"type": random.choice(["SimpleRNN", "GRU", "LSTM"]), "units": 2 * random.randint(1, 5)}
    layer |= {"return_sequences": True, "use_bias": random.random() < 0.8}
    layer |= {"reset_after": random.random() < 0.5} if layer["type"] == "GRU" else {}
    wrapped = {"type": "Bidirectional", "layer": layer, "merge_mode": random.choice(["concat", "sum"])}
    return random.choice([layer, wrapped])


def random_anywhere(random):
    affine = {"center": random.random() < 0.7, "scale": random.random() < 0.7}
    return random.choice(
        [
            {"type": "Dense", "units": 2 * random.randint(1, 5), "trainable": random.random() < 0.7},
            {"type": "BatchNormalization", "axis": random.choice([-1, 1]), **affine},
            {"type": "LayerNormalization", "axis": random.choice([-1, [1, 2]]), **affine},
            {"type": "GroupNormalization", "groups": 2, **affine},
            {"type": "PReLU", "shared_axes": random.choice([None, [1]])},
            {"type": "Dropout", "rate": 0.1},
        ]
    )


def random_job(random):
    """Its last layers turn any slip in a shape into a wrong count of parameters."""
    axes = random.randint(1, 3)
    makers = [lambda: random_window(random, axes)] * 2 + [lambda: random_anywhere(random)]
    makers += [lambda: random_recurrent(random)] * (2 if axes == 1 else 0)
    layers = [random_window(random, axes)] + [random.choice(makers)() for _ in range(2)]
    sides = [random.randint(30, 40) for _ in range(axes)]
    layers += [{"type": "Flatten"}, {"type": "Dense", "units": 1, "kernel_initializer": "zeros"}]
    return {"model": {"layers": layers}, "input": [*sides, 4] if axes == 1 else [4, *sides]}


def build_layer(keras, spec):
    settings = {key: build_layer(keras, value) if key == "layer" else value for key, value in spec.items()}
    return getattr(keras.layers, settings.pop("type"))(**settings)


def build_job(keras, job):
    shape = job["input"] if len(job["input"]) < 3 else [*job["input"][1:], job["input"][0]]
    x = keras.Input(shape)
    named = {"input": x}
    for spec in job["model"]["layers"]:
        layer = build_layer(keras, {key: value for key, value in spec.items() if key != "inputs"})
        if "inputs" in spec:
            x = layer([named[name] for name in spec["inputs"]])
        else:
            x = layer(x, x) if spec["type"] == "MultiHeadAttention" else layer(x)
        named[layer.name] = x
    return keras.Model(named["input"], x)


def functional_models(keras):
    layers = keras.layers

    def close(inputs, *outputs):
        return keras.Model(inputs, [layers.Dense(1)(layers.Flatten()(x)) for x in outputs])

    def siamese():
        tower = keras.Sequential([keras.Input((12, 12, 3)), layers.Conv2D(4, 3), layers.BatchNormalization()])
        tower.add(layers.GlobalAveragePooling2D())
        left, right = keras.Input((12, 12, 3)), keras.Input((12, 12, 3))
        a, b = tower(left), tower(right)
        return close([left, right], layers.Concatenate()([a, b, layers.Dot(axes=1)([a, b])]))

    def frozen_base():
        inner = keras.Input((8,))
        base = keras.Model(inner, [layers.Dense(8)(inner), layers.Dense(5)(inner)])
        base.trainable = False
        x, again = keras.Input((8,)), layers.Dense(8)
        return close(x, *base(again(base(again(x))[0])))

    def translator():
        source, target = keras.Input((7,), dtype="int32"), keras.Input((5,), dtype="int32")
        embed = layers.Embedding(50, 6, mask_zero=True)
        encoded, *state = layers.LSTM(9, return_sequences=True, return_state=True)(embed(source))
        decoded = layers.LSTM(9, return_sequences=True)(embed(target), initial_state=state)
        attended = layers.Attention(use_scale=True)([decoded, encoded])
        attended = layers.AdditiveAttention()([attended, encoded])
        return close([source, target], layers.TimeDistributed(layers.Dense(4))(attended))

    def attention():
        x, memory = keras.Input((6, 16)), keras.Input((9, 10))
        y = layers.MultiHeadAttention(4, 3, value_dim=5)(x, x, use_causal_mask=True)
        y = layers.MultiHeadAttention(2, 3, output_shape=7, use_bias=False)(query=y + x, value=memory)
        return close([x, memory], layers.EinsumDense("abc,cde->abde", (6, 2, 3), bias_axes="de")(y))

    def arithmetic():
        x = keras.Input((6, 16))
        y = layers.Lambda(lambda value: value * 2)(1 - layers.Dense(4)(x[:, 1:5] / 3))
        return close(x, y[:, -1, :], y[..., ::3], layers.Permute((2, 1))(y)[:, None, 0])

    def video():
        x = keras.Input((5, 12, 10, 3))
        frame = keras.Sequential([layers.Conv2D(4, 3), layers.MaxPooling2D(), layers.Flatten()])
        y = layers.RNN([layers.GRUCell(3), layers.LSTMCell(4)])(layers.TimeDistributed(frame)(x))
        return close(x, layers.Reshape((-1, 2))(layers.RepeatVector(3)(y)))

    def channels_first():
        x = keras.Input((3, 12, 10))
        y = layers.Conv2D(4, 3, data_format="channels_first")(x)
        return close(
            x, layers.MaxPooling2D(data_format="channels_first")(layers.BatchNormalization(axis=1)(y))
        )

    makers = siamese, frozen_base, translator, attention, arithmetic, video, channels_first
    return {make.__name__: make() for make in makers}


def counts(model):
    trainable = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    return {"total": model.count_params(), "trainable": trainable}


def described_counts(answer):
    """Keras's total includes the moving statistics."""
    assert "error" not in answer, answer
    return {
        "total": answer["params"] + answer.get("moving_statistics", 0),
        "trainable": answer["trainable_params"],
    }
