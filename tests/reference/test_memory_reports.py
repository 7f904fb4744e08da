"""Reports 09 and 10: wrong answers about memory that other tools have given."""

import json

import pytest
from support import REFERENCE, answers

EXPECTED = json.loads((REFERENCE / "reports" / "expected.json").read_text())
JOB = {"model": str(REFERENCE / "reports" / "01-gated-mlp.json"), "device": "A100", "seq_len": 256}


@pytest.mark.parametrize("precision", [None, "bf16", "fp32"])
def test_qlora_needs_less_than_lora_and_lora_less_than_full_training(precision):
    kinds = {"qlora": {"lora_rank": 8, "weight_bits": 4}, "lora": {"lora_rank": 8}, "full": {}}
    jobs = [
        {**JOB, "seq_len": 128, "batch_size": 1, "precision": precision, **kinds[kind]}
        for kind in EXPECTED["09"]["memory_order"]
    ]
    peaks = [result["memory_allocated_bytes"] for result in answers("estimate", jobs)]
    assert peaks[0] < peaks[1] < peaks[2]


def test_state_and_saved_bytes():
    expected = EXPECTED["10"]
    job = {**JOB, "precision": "fp32", "attention": "eager", "optimizer": "adam", "grad_accum": 2}
    for batch, saved in expected["saved_for_backward_bytes_by_batch"].items():
        result = answers("estimate", [{**job, "batch_size": batch}])[0]
        parts = result["breakdown"]["memory"]
        state = parts["weights_bytes"] + parts["gradients_bytes"] + parts["optimizer_bytes"]
        assert state == expected["weights_grads_adam_bytes"]
        assert result["saved_for_backward_bytes"] == pytest.approx(saved, rel=0.01)
