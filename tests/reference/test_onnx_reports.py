"""The ONNX inputs that other tools were reported to get wrong."""

import json

from support import REFERENCE, answer, refusal

REPORTS = REFERENCE / "reports"


def case(number):
    expected = json.loads((REPORTS / "expected.json").read_text())[number]
    return REPORTS / expected["input"], expected


def test_a_shared_layer_counts_once_and_runs_twice():
    path, expected = case("11")
    found = answer("describe", path)
    assert (found["params"], found["forward_flops"]) == (expected["params"], expected["forward_flops"])


def test_an_open_batch_and_channels_last():
    path, expected = case("12")
    found = answer("describe", path, "--batch-size", 16)
    assert (found["params"], found["forward_flops"]) == (
        expected["params"],
        expected["forward_flops_per_sample"],
    )
    assert "8x8x3" in refusal("describe", path, "--input", ",".join(map(str, expected["reject_input_shape"])))
