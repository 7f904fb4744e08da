"""Jobs to forecast, and records to check or refit the forecast with."""

import json
import random
from collections.abc import Callable
from pathlib import Path


def job(rng: random.Random) -> dict[str, object]:
    return {
        "model": rng.choice(["gpt2", "llama-3.2-1b", "bert-base-uncased"]),
        "device": rng.choice(["T4", "L4", "A100", "H100"]),
        "seq_len": rng.choice([128, 256, 512]),
        "batch_size": rng.randint(1, 64),
    }


def write_lines(path: Path, rows: list[dict[str, object]]) -> str:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def jobs(folder: Path, scale: int) -> list[str]:
    rng = random.Random(1)
    return [
        "estimate",
        "--json",
        "--jobs",
        write_lines(folder / "jobs.jsonl", [job(rng) for _ in range(1000 * scale)]),
    ]


def records(folder: Path, count: int) -> str:
    rng = random.Random(2)
    rows: list[dict[str, object]] = [
        {"id": str(i), "source": f"lab-{i % 4}", "job": job(rng), "measured": {"step_s": rng.uniform(0.1, 1)}}
        for i in range(count)
    ]
    return write_lines(folder / "records.jsonl", rows)


CASES: dict[str, Callable[[Path, int], list[str]]] = {
    "estimate, 1,000 jobs": jobs,
    "validate, 1,000 records": lambda folder, scale: ["validate", records(folder, 1000 * scale)],
    "refit, 100 records": lambda folder, scale: ["refit", records(folder, 100 * scale)],
}
