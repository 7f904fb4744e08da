"""Logs, benchmark reports and word vectors."""

import json
import random
import struct
from collections.abc import Callable
from pathlib import Path


def epochs(count: int) -> str:
    return "".join(
        f"Epoch {i + 1}/{count}\n900/900 - 9s - 10ms/step - loss: 0.5 - val_loss: 0.6\n" for i in range(count)
    )


def bars(folder: Path, scale: int) -> list[str]:
    (folder / "log").write_text(
        "".join(
            f"\rEpoch {epoch}: {step // 10}%|##  | {step}/1000 "
            f"[{step // 240:02}:{step // 4 % 60:02}<00:03, 4.00it/s, loss=2.3]"
            for epoch in range(100 * scale)
            for step in range(1001)
        )
    )
    return ["pilot", "log", "--epochs", "2000"]


def logs(folder: Path, scale: int) -> list[str]:
    names = [f"slurm-{i}.out" for i in range(200 * scale)]
    for name in names:
        (folder / name).write_text(epochs(50))
    return ["pilot", *names]


def array_jobs(folder: Path, scale: int) -> list[str]:
    rows = "7_{0}|COMPLETED|01:00:00|8||64G|\n7_{0}.batch|COMPLETED|01:00:00|8|1||{0}K\n"
    (folder / "sacct").write_text(
        "JobID|State|Elapsed|AllocCPUS|NTasks|ReqMem|MaxRSS\n"
        + "".join(map(rows.format, range(20_000 * scale)))
    )
    return ["pilot", "sacct"]


def trainer_state(folder: Path, scale: int) -> list[str]:
    steps = 20_000 * scale
    history = [{"epoch": i / steps, "loss": 1 / (i + 1), "step": i} for i in range(steps)]
    (folder / "state.json").write_text(json.dumps({"global_step": steps, "log_history": history}, indent=2))
    return ["pilot", "state.json"]


def reports(folder: Path, scale: int) -> list[str]:
    results = [
        {"name": str(i), "status": "ok", "wall_s": i + 1, "reason": "slow"} for i in range(100 * scale)
    ]
    (folder / "report.json").write_text(json.dumps({"version": 1, "results": results}))
    return ["bench", "compare", *["report.json"] * 20, "--html", "page.html"]


def vectors(folder: Path, scale: int) -> list[str]:
    chance, words = random.Random(1), 20_000 * scale
    numbers = struct.pack("<9999f", *(chance.gauss(0, 1) for _ in range(9999)))
    starts = (4 * chance.randrange(9899) for _ in range(words))
    (folder / "vectors").write_bytes(
        b"%d 100\n" % words + b"".join(b"w%d " % i + numbers[at : at + 400] for i, at in enumerate(starts))
    )
    (folder / "questions").write_text(
        "".join(" ".join(f"w{i}" for i in chance.sample(range(900), 4)) + "\n" for _ in range(19_544))
    )
    return ["wordvec", "eval", "vectors", "--analogies", "questions"]


CASES: dict[str, Callable[[Path, int], list[str]]] = {
    "pilot, 100,000 progress bars": bars,
    "pilot, 200 logs": logs,
    "pilot, sacct of 20,000 jobs": array_jobs,
    "pilot, a Trainer state of 20,000 entries": trainer_state,
    "bench compare, 20 reports of 100 trainers": reports,
    "wordvec eval, 20,000 words": vectors,
}
