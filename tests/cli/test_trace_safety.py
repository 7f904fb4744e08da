"""`trace` loses no file and names no folder, and ONNX weights that are not stored still count."""

import json

import pytest
from onnx_files import info, model, node, numbers, weight
from support import answer, refusal, run

CONFIG = json.dumps({"model_type": "gpt2", "n_embd": 8, "n_layer": 1, "n_head": 2, "vocab_size": 100})


def test_the_output_never_replaces_the_model(tmp_path):
    (tmp_path / "config.json").write_text(CONFIG)
    (tmp_path / "link.json").symlink_to("config.json")
    for given, output in ("config.json", "config.json"), ("config.json", "link.json"), (".", "config.json"):
        assert "is an input" in refusal("trace", given, "--output", output, cwd=tmp_path)
    assert (tmp_path / "config.json").read_text() == CONFIG


@pytest.mark.parametrize("relative", [False, True])
def test_a_trace_names_no_folder(tmp_path, relative):
    path = tmp_path / "secret project" / "net.json"
    path.parent.mkdir()
    path.write_text(CONFIG)
    text = run("trace", path.relative_to(tmp_path) if relative else path, cwd=tmp_path).stdout
    assert json.loads(text)["name"] == "net.json"
    assert "secret" not in text


def described(tmp_path, *parts):
    (tmp_path / "model.onnx").write_bytes(model(*parts))
    found = answer("describe", tmp_path / "model.onnx")
    return found["params"], found["forward_flops"], found["input"]


def test_onnx_weights_that_are_filled_in(tmp_path):
    nodes = ["w = ConstantOfShape sizes", "b = ConstantOfShape size", "y = Gemm x w b"]
    stored = [numbers("sizes", [6, 5]), numbers("size", [5])]
    assert described(tmp_path, [info("x", ["N", 6])], nodes, stored) == (35, 60, [6])


@pytest.mark.parametrize("batch", ["N", 1, 4])
@pytest.mark.parametrize("call", ["y = Gemm x w", "y = Gemm w x"])
def test_a_gemm_whose_samples_are_columns(tmp_path, batch, call):
    assert described(tmp_path, [info("x", [6, batch])], [node(call, transA=1)], [weight("w", 6, 5)]) == (
        30,
        60,
        [6],
    )
