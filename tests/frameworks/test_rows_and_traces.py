"""A family's row, and the trace of the same config through transformers' own code, forecast alike."""

import json
import sys

import pytest
from hf_families import shortened
from support import answers

# Built-in models at their real widths, cut to their first layers, with the keys of a sample.
CASES = [
    ("llama-3.2-1b", 4, {}),
    ("deepseek-v2-lite", 3, {}),
    ("granite-4.0-h-micro", 6, {}),
    ("gemma-4-31b", 6, {}),
    ("qwen3.5-0.8b", 4, {"images": 1, "input": [3, 512, 512]}),
]


@pytest.mark.parametrize(("name", "layers", "sample"), CASES, ids=[case[0] for case in CASES])
def test_time_and_memory_agree_within_3_percent(tmp_path, name, layers, sample):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(shortened(name, layers)))
    job = {
        "device": "H100",
        "batch_size": 8,
        "seq_len": 1024,
        "precision": "bf16",
        "trainer": "transformers",
    } | sample
    tunings = [{}, {"lora_rank": 16, "recompute": "full"}]
    jobs = [
        job | tuning | {"model": model} for model in (str(path), f"transformers:{path}") for tuning in tunings
    ]
    forecasts = answers(
        "estimate", jobs, env={"TRAINCAST_PYTHON": sys.executable, "TRAINCAST_HOME": tmp_path}
    )
    for row, trace in zip(forecasts[: len(tunings)], forecasts[len(tunings) :], strict=True):
        assert trace["step_s"] == pytest.approx(row["step_s"], rel=0.03)
        assert trace["memory_bytes"] == pytest.approx(row["memory_bytes"], rel=0.03)
