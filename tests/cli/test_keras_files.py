import json

import pytest
from keras_files import dot_keras, keras2_functional, keras3_functional, layer
from support import answer, refusal


def sequential(*layers):
    return json.dumps({"class_name": "Sequential", "config": {"layers": list(layers)}})


def test_keras_2_shares_and_freezes_a_nested_model():
    found = answer("describe", json.dumps(keras2_functional()), "--seq-len", 10)
    assert (found["params"], found["trainable_params"]) == (5 * 20, 4 * 20)
    assert found["forward_flops"] == 2 * (16 * (2 * 10 + 2 * 10 + 2 * 5) + 2 * 5 * 10 * 4)


@pytest.mark.parametrize(("key", "trainable"), [("batch_shape", 25 + 12), ("batch_input_shape", 12)])
def test_only_keras_3_trains_a_layer_of_a_frozen_inner_model(key, trainable):
    inner = [layer("Dense", "a", units=4, trainable=False), layer("Dense", "b", units=5, trainable=True)]
    model = sequential(
        layer("InputLayer", "x", **{key: [None, 3]}),
        layer("Sequential", "base", layers=inner, trainable=False),
        layer("Dense", "head", units=2),
    )
    assert answer("describe", model)["trainable_params"] == trainable


def test_a_model_may_have_many_outputs():
    heads = [layer("Dense", f"y{i}", [["x", 0, 0]], units=1) for i in range(40)]
    config = {
        "layers": [layer("InputLayer", "x", batch_input_shape=[None, 3]), *heads],
        "input_layers": [["x", 0, 0]],
        "output_layers": [[head["name"], 0, 0] for head in heads],
    }
    assert answer("describe", json.dumps(config))["params"] == 40 * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dtype": {"config": {"mode": "int8", "source_name": "float32"}}}, "quantized"),
        ({"dtype": "int8_from_float32"}, "quantized"),
        ({"lora_rank": 2}, "LoRA"),
        ({"time_major": True}, "time_major"),
    ],
)
def test_a_setting_that_is_not_modelled_is_refused(settings, message):
    assert message in refusal(
        "describe", sequential(layer("GRU", "g", units=2, **settings)), "--input", "3,3"
    )


def test_an_open_length_must_be_given():
    assert "give seq_len" in refusal("describe", json.dumps(keras2_functional()))


def test_a_keras_file_lists_the_operation_that_it_cannot_cost(tmp_path):
    (tmp_path / "model.keras").write_bytes(dot_keras(keras3_functional()))
    found = answer("estimate", tmp_path / "model.keras", "--device", "T4")
    assert any("Rfft" in sentence for sentence in found["assumptions"])
    found = answer("describe", tmp_path / "model.keras", "--input", "3,8,6")
    assert (found["params"], found["forward_flops"]) == (112 + 8, 2 * (24 * 108 + 6))


@pytest.mark.parametrize(
    ("shape", "message"), [("8,6,3", "takes 3x8x6: an image is channels"), ("3,9,9", "only for the input")]
)
def test_an_input_that_cannot_be_honoured_is_refused(shape, message):
    assert message in refusal("describe", json.dumps(keras3_functional()), "--input", shape)


def test_the_oldest_sequential_form_is_read():
    old = {"class_name": "Sequential", "config": [layer("Dense", "d", units=3, batch_input_shape=[None, 5])]}
    assert answer("describe", json.dumps(old))["params"] == 18


def test_code_that_the_file_lacks_is_never_guessed():
    message = refusal("describe", sequential(layer("TransformerBlock", "block", width=8)), "--input", 8)
    assert '"block"' in message
    assert "TransformerBlock" in message
    assert "in its code" in refusal(
        "describe", json.dumps({"class_name": "MyModel", "config": {"name": "mine"}})
    )


def test_an_activation_may_be_saved_as_an_object():
    def model(activation):
        return sequential(layer("Dense", "d", units=2, input_dim=3, activation=activation))

    for name, detail in ("gelu", "gelu"), ("my_own", "custom"):
        found = answer("describe", model({"class_name": "function", "config": name}))
        assert found["layers"][-1]["detail"] == detail
    assert "may have weights" in refusal("describe", model({"class_name": "PReLU", "config": {}}))
