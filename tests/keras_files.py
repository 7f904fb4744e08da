"""Small models in the forms that Keras saves, for tests that run without it."""

import io
import json
import zipfile


def layer(kind, name, *calls, **config):
    return {
        "class_name": kind,
        "name": name,
        "config": {"name": name, **config},
        "inbound_nodes": list(calls),
    }


def keras2_functional():
    """A frozen inner model that is called twice, TensorFlow's arithmetic, and attention with a keyword."""
    inner = [
        layer("InputLayer", "in", batch_input_shape=[None, None, 4]),
        layer("Dense", "d", [["in", 0, 0]], units=4),
    ]
    ends = {"input_layers": [["in", 0, 0]], "output_layers": [["d", 0, 0]]}
    every_other = [{"start": None, "stop": None, "step": None}, {"start": 0, "stop": None, "step": 2}]
    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, None, 4]),
        layer("Functional", "base", [["x", 0, 0]], [["base", 1, 0]], layers=inner, trainable=False, **ends),
        layer("TFOpLambda", "sum", ["base", 2, 0, {"y": ["x", 0, 0]}], function="__operators__.add"),
        layer(
            "SlicingOpLambda",
            "half",
            ["sum", 0, 0, {"slice_spec": every_other}],
            function="__operators__.getitem",
        ),
        layer("MultiHeadAttention", "look", [["half", 0, 0, {"value": ["x", 0, 0]}]], num_heads=1, key_dim=4),
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["look", 0, 0]]}
    return {"class_name": "Functional", "config": config, "keras_version": "2.15.0"}


def tensor(name, *shape):
    return {
        "class_name": "__keras_tensor__",
        "config": {"shape": [None, *shape], "keras_history": [name, 0, 0]},
    }


def keras3_functional():
    """An image, an operation that traincast does not know, and one that it does."""
    layers = [
        layer("InputLayer", "x", batch_shape=[None, 8, 6, 3]),
        layer("Conv2D", "c", {"args": [tensor("x", 8, 6, 3)], "kwargs": {}}, filters=4, kernel_size=[3, 3]),
        layer("Rfft", "f", {"args": [tensor("c", 6, 4, 4)], "kwargs": {}}) | {"module": "keras.src.ops.math"},
        layer("Mean", "m", {"args": [tensor("f", 6, 4, 3)], "kwargs": {}}, axis=[1, 2])
        | {"module": "keras.src.ops.numpy"},
        layer("Dense", "y", {"args": [tensor("m", 3)], "kwargs": {}}, units=2, activation="softmax"),
    ]
    config = {"layers": layers, "input_layers": ["x", 0, 0], "output_layers": ["y", 0, 0]}
    return {"class_name": "Functional", "config": config}


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return data.getvalue()


def dot_keras(model):
    return zipped({"metadata.json": "{}", "config.json": json.dumps(model), "model.weights.h5": "never read"})
