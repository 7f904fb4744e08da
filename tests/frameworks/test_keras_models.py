"""Keras builds the models, and its counts judge ours."""

import json
import random

import keras
import pytest
from frameworks import keras_cases as cases
from support import answer, answers

pytestmark = pytest.mark.filterwarnings("ignore")


def test_random_layer_lists_and_their_json_count_as_keras_does():
    generator = random.Random(1)
    jobs = [cases.random_job(generator) for _ in range(40)]
    models = [cases.build_job(keras, job) for job in jobs]
    listed = answers("describe", jobs)
    saved = answers("describe", [{"model": json.loads(model.to_json())} for model in models])
    for job, model, from_list, from_json in zip(jobs, models, listed, saved, strict=True):
        assert (
            cases.described_counts(from_list) == cases.described_counts(from_json) == cases.counts(model)
        ), job
        assert from_list["forward_flops"] == from_json["forward_flops"]


def test_functional_models_count_as_keras_does(tmp_path):
    for name, model in cases.functional_models(keras).items():
        model.save(tmp_path / f"{name}.keras")
        for found in answers(
            "describe", [{"model": str(tmp_path / f"{name}.keras")}, {"model": json.loads(model.to_json())}]
        ):
            assert cases.described_counts(found) == cases.counts(model), name


def test_sharing_that_keras_does_not_save_is_pointed_out():
    shared, x = keras.layers.Dense(4), keras.Input((4,))
    model = keras.Model(x, keras.Sequential([shared])(keras.Sequential([shared, keras.layers.Dense(4)])(x)))
    found = answer("describe", model.to_json())
    assert found["params"] == keras.models.model_from_json(model.to_json()).count_params()
    assert any("same name" in sentence for sentence in found["assumptions"])


def test_every_activation_is_known():
    names = {name for name in dir(keras.activations) if name[0] != "_"} - {"get", "serialize", "deserialize"}
    jobs = [
        {"model": {"layers": [{"type": "Dense", "units": 4, "activation": name}]}, "input": [3]}
        for name in names
    ]
    assert {found["params"] for found in answers("describe", jobs)} == {16}


@pytest.mark.parametrize(
    ("name", "twin"), [("MobileNetV3Small", "mobilenet_v3_small"), ("ConvNeXtTiny", "convnext_tiny")]
)
def test_applications_match_keras_and_torchvision(name, twin):
    model = getattr(keras.applications, name)(weights=None)
    found, other = answers(
        "describe", [{"model": json.loads(model.to_json())}, {"model": twin}], "--input", "3,224,224"
    )
    assert cases.described_counts(found) == cases.counts(model)
    assert (found["params"], found["forward_flops"]) == (other["params"], other["forward_flops"])
