"""A script for each LoRA row that a real T4 measured. No coefficient enters these peaks."""

import json

import pytest
from recorded import SCRIPTS, config_only
from support import REFERENCE, answer

ROWS = [json.loads(line) for line in (REFERENCE / "measurements" / "fitcheck.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("row", [row for row in ROWS if "-lora" in row["id"]], ids=lambda row: row["id"])
def test_the_peak_is_the_measured_one(row, tmp_path):
    attention = row["job"]["attention"]
    command = [
        "python",
        SCRIPTS / "fitcheck.py",
        config_only(tmp_path / "model", row["job"]["model"]),
        attention,
    ]
    result = answer("estimate", "--device", "T4", "--", *command, env={"HF_HUB_OFFLINE": 1})
    ratio = result["memory_allocated_bytes"] / row["measured"]["memory_bytes"]
    print(f"{row['id']}: {ratio:.4f} of the peak; a step of {result['step_s']:.2f} s")
    assert ratio == pytest.approx(1, rel=0.05 if attention == "eager" else 0.02)
