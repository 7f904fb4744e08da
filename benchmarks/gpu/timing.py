"""Times the steps of a training loop, and prints them as records.py reads them."""

import json
import time
from typing import Any

import torch

WARMUP_STEPS, STEPS = 4, 14


class Steps:
    def __init__(self) -> None:
        self.ends: list[float] = []

    def end_one(self) -> None:
        """Waits for the GPU only at the two ends, so that the host may run ahead as it does in a real run."""
        if torch.cuda.is_available() and len(self.ends) + 1 in (WARMUP_STEPS, STEPS):
            torch.cuda.synchronize()
            if len(self.ends) + 1 == WARMUP_STEPS:
                torch.cuda.reset_peak_memory_stats()
        self.ends.append(time.perf_counter())

    def measured(self) -> dict[str, Any]:
        step_s = (self.ends[STEPS - 1] - self.ends[WARMUP_STEPS - 1]) / (STEPS - WARMUP_STEPS)
        if not torch.cuda.is_available():
            return {"step_s": step_s}
        return {
            "step_s": step_s,
            "memory_bytes": torch.cuda.max_memory_allocated(),
            "memory_kind": "allocated",
        }


def report(measured: dict[str, Any], **job: Any) -> None:
    print("\n" + json.dumps({"job": job, "measured": measured}))
