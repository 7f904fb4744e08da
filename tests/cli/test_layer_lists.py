import json

import pytest
from support import answer, answers, refusal


def layer(kind, **settings):
    return {"type": kind, **settings}


def flags(layers, shape):
    return json.dumps({"layers": layers}), *(["--input", ",".join(map(str, shape))] if shape else [])


def conv(kind="Conv2D", **settings):
    return layer(kind, **{"filters": 8, "kernel_size": 3, **settings})


DENSE = layer("Dense", units=2)

# Layers, input, parameters and multiply-adds.
COUNTS = [
    ([layer("Dense", units=5)], [7], 7 * 5 + 5, 7 * 5),
    ([layer("Dense", units=5, use_bias=False)], [3, 7], 7 * 5, 3 * 7 * 5),
    ([conv()], [3, 10, 12], 27 * 8 + 8, 8 * 10 * 27 * 8),
    ([conv(strides=2, padding="same", groups=2)], [4, 9, 9], 18 * 8 + 8, 5 * 5 * 18 * 8),
    ([conv("Conv1D", dilation_rate=4)], [20, 5], 15 * 8 + 8, 12 * 15 * 8),
    ([conv("Conv1D", data_format="channels_first")], [20, 5], 15 * 8 + 8, 18 * 15 * 8),
    ([conv("Conv3D")], [2, 4, 5, 6], 54 * 8 + 8, 2 * 3 * 4 * 54 * 8),
    (
        [conv("Conv2DTranspose", strides=2), layer("Flatten"), DENSE],
        [3, 4, 4],
        224 + 648 * 2 + 2,
        16 * 216 + 648 * 2,
    ),
    ([layer("DepthwiseConv2D", kernel_size=3, depth_multiplier=2)], [3, 6, 6], 54 + 6, 16 * 54),
    ([conv("SeparableConv2D")], [3, 6, 6], 27 + 24 + 8, 16 * (27 + 24)),
    ([layer("MaxPooling2D"), layer("BatchNormalization"), DENSE], [3, 9, 9], 6 + 8, 16 * 6),
    ([layer("SimpleRNN", units=4)], [6, 3], 7 * 4 + 4, 6 * 7 * 4),
    ([layer("GRU", units=4)], [6, 3], 3 * (7 * 4 + 8), 6 * 3 * 7 * 4),
    ([layer("Bidirectional", layer=layer("LSTM", units=4)), DENSE], [6, 3], 8 * 32 + 18, 6 * 8 * 28 + 16),
    ([layer("Embedding", input_dim=100, output_dim=8), DENSE], [5], 800 + 18, 5 * 16),
    ([layer("MultiHeadAttention", num_heads=2, key_dim=4)], [5, 8], 4 * 72, 5 * 4 * 64 + 2 * 25 * 8),
    (
        [layer("TimeDistributed", layer=conv()), layer("Flatten"), DENSE],
        [5, 3, 4, 4],
        224 + 322,
        20 * 216 + 320,
    ),
    ([layer("Dense", units=6, activation="glu"), DENSE], [7], 48 + 8, 42 + 6),
    ([{**DENSE, "name": "a"}, layer("Concatenate", inputs=["input", "a"]), DENSE], [3], 8 + 12, 6 + 10),
    ([{"repeat": 3, "layers": [{**DENSE, "name": "a"}, layer("Add", inputs=["input", "a"])]}], [2], 18, 12),
]


def test_counts_are_those_worked_by_hand():
    found = answers(
        "describe", [{"model": {"layers": layers}, "input": shape} for layers, shape, *_ in COUNTS]
    )
    for (layers, _, params, products), each in zip(COUNTS, found, strict=True):
        assert (each["params"], each["forward_flops"]) == (params, 2 * products), layers


def test_frozen_layers_do_not_train():
    found = answer("describe", *flags([{"trainable": False, "layers": [DENSE]}, DENSE], [5]))
    assert (found["params"], found["trainable_params"]) == (18, 6)


def test_a_job_can_size_the_ends(tmp_path):
    (tmp_path / "net.json").write_text(
        json.dumps([layer("Embedding", output_dim=4), layer("GRU", units=2), DENSE])
    )
    found = answer("describe", tmp_path / "net.json", "--vocab-size", 50, "--seq-len", 9, "--classes", 7)
    assert (found["params"], found["forward_flops"]) == (200 + 48 + 21, 2 * (9 * 36 + 14))


@pytest.mark.parametrize(
    ("layers", "shape", "parts"),
    [
        ([DENSE, layer("Dens", units=2)], [4], ["layer 2", '"Dens"', '"Dense"']),
        ([layer("Dense", unit=2)], [4], ["layer 1 (Dense)", '"unit"', '"units"']),
        ([layer("Dense")], [4], ["units is missing"]),
        ([layer("Dense", units=0)], [4], ["units is 0", "nearest valid value is 1"]),
        ([layer("Dense", units=2.5)], [4], ["units", "whole number"]),
        ([layer("Dense", units=2**31 - 1)] * 2, [4], ["layer 2", "2^53"]),
        ([layer("Dense", units=2, activation="rellu")], [4], ["activation", "the nearest is relu"]),
        ([layer("Dropout", rate=20)], [4], ["rate is 20", "largest valid value is 1"]),
        (
            [conv(kernel_size=7, name="stem")],
            [3, 5, 5],
            ['"stem"', "kernel_size 7", "nearest valid value is 5"],
        ),
        ([conv(groups=3)], [4, 5, 5], ["groups is 3", "nearest valid value is"]),
        ([conv(kernel_size=[3, 3, 3])], [4, 5, 5], ["kernel_size has 3 sizes"]),
        ([conv()], [784], ["channels, height and width", "784"]),
        ([layer("LSTM", units=2)] * 2, [5, 4], ["layer 2", "return_sequences"]),
        ([{**DENSE, "name": "a"}, layer("Add", inputs=["input", "a"])], [3], ["layer 2 (Add)", "3 and 2"]),
        ([{**DENSE, "name": "left"}, layer("Add", inputs=["input", "lft"])], [2], ['"lft"', '"left"']),
        ([{**DENSE, "name": "a"}, {**DENSE, "name": "a"}], [2], ['"a"', "earlier layer"]),
        ([layer("Reshape", target_shape=[5, -1])], [12], ["target_shape", "12 elements"]),
        ([DENSE], None, ["give input"]),
        ([], [4], ["at least one layer"]),
    ],
)
def test_a_mistake_is_placed_and_a_remedy_given(layers, shape, parts):
    message = refusal("describe", *flags(layers, shape))
    assert all(part in message for part in parts), message


@pytest.mark.parametrize("key", ["seq-len", "classes", "vocab-size"])
def test_a_key_that_cannot_apply_is_refused(key):
    assert key.replace("-", "_") in refusal("describe", *flags([conv()], [3, 8, 8]), f"--{key}", 5)


def test_resnet32_has_the_published_count_and_can_be_resized():
    own = answer("describe", "resnet32-cifar")
    other = answer("describe", "resnet32-cifar", "--input", "1,64,64", "--classes", 100)
    assert own["params"] == 1_857_722
    assert other["params"] == own["params"] - 2 * 49 * 16 + 90 * 129
    assert (
        other["forward_flops"] == 4 * (own["forward_flops"] - 2 * 1280 - 2 * 1024 * 2 * 49 * 16) + 2 * 12800
    )
