"""Jobs, settings files and records, at `scale` times their usual size."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def job(number: int) -> dict[str, Any]:
    layers = [{"type": "Dense", "units": 64 + number}, {"type": "Dense", "units": 10}]
    return {"model": {"layers": layers}, "input": [32], "batch_size": 1 + number % 64, "device": "T4"}


def record(number: int) -> dict[str, Any]:
    return {"id": f"r{number}", "source": "lab", "job": job(number), "measured": {"step_s": 0.001}}


def save_lines(path: Path, make: Callable[[int], dict[str, Any]], count: int) -> str:
    path.write_text("".join(json.dumps(make(number)) + "\n" for number in range(count)))
    return str(path)


def table(folder: Path, scale: int) -> list[str]:
    with (folder / "records.csv").open("w", newline="") as file:
        rows = csv.writer(file, delimiter=";")
        rows.writerow(["id", "job.model", "job.batch_size", "measured.step_s"])
        rows.writerows([f"r{i}", "resnet50", 1 + i % 64, f"0,{i + 1}"] for i in range(5000 * scale))
    return ["db", "import", str(folder / "records.csv")]


def settings(folder: Path, scale: int) -> list[str]:
    names = [f"model.layers.{i}.self_attn.q_proj" for i in range(10_000 * scale)]
    config = {"peft_type": "LORA", "r": 8, "target_modules": names, "rank_pattern": dict.fromkeys(names, 4)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return ["estimate", "llama-3.2-1b", "--device", "H100", "--from", str(folder / "adapter_config.json")]


CASES: dict[str, Callable[[Path, int], list[str]]] = {
    "estimate --jobs": lambda folder, scale: [
        "estimate",
        "--json",
        "--jobs",
        save_lines(folder / "jobs.jsonl", job, 500 * scale),
    ],
    "estimate --from": settings,
    "db import": lambda folder, scale: [
        "db",
        "import",
        save_lines(folder / "records.jsonl", record, 5000 * scale),
    ],
    "db import, CSV": table,
    "validate": lambda folder, scale: [
        "validate",
        save_lines(folder / "records.jsonl", record, 1000 * scale),
    ],
    "generate": lambda folder, scale: ["generate", "dense", "--count", str(500 * scale), "--seed", "1"],
}
