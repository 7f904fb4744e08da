"""Parameter averaging beside PyTorch's own ways, between two network namespaces over a rate-limited link.

Needs root. With --record, it rewrites data/records/averaging.jsonl.
"""

import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "python")]

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from hosts import hosts  # noqa: E402
from support import answers  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager  # noqa: E402
from traincast.distributed import ParameterAveraging  # noqa: E402
from workers import on_workers  # noqa: E402

MEGABITS, WORKERS, BATCH, WIDTH, CLASSES = 100, 2, 128, 512, 10
REPEATS, ROUNDS = 6, 4
FREQUENCIES = (1, 5, 20)
NOISE = 0.02  # two runs of one method differ by about this
Way = tuple[str, int]
PILOT = ("alone", 20)


def make_step(method: str, frequency: int) -> Callable[[], None]:
    model: nn.Module = nn.Sequential(
        nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, CLASSES)
    )
    if method == "DistributedDataParallel":
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs, labels = torch.randn(BATCH, WIDTH), torch.randint(CLASSES, [BATCH])
    ours = ParameterAveraging(model, optimizer, frequency) if method == "ParameterAveraging" else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it advises against a period of 1
        theirs = (
            PeriodicModelAverager(frequency, frequency - 1) if method == "PeriodicModelAverager" else None
        )

    def step() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(inputs), labels))
        optimizer.step()
        if ours:
            ours.step(samples=BATCH)
        if theirs:
            theirs.average_parameters(model.parameters())

    return step


def time_steps(_rank: int, ways: list[Way]) -> dict[Way, list[float]]:
    """Seconds a step in each round. The ways take turns, so that a busy spell slows them alike."""
    steps = {way: make_step(*way) for way in ways}
    times: dict[Way, list[float]] = {way: [] for way in ways}
    for _ in range(REPEATS):
        for way, step in steps.items():
            dist.barrier()
            for number in range(ROUNDS + 1):
                start = time.perf_counter()
                for _ in range(way[1]):
                    step()
                if number > 0:
                    times[way].append((time.perf_counter() - start) / way[1])
    return times


def job_of(way: Way, pilot_s: float) -> dict[str, Any]:
    hidden = {"type": "Dense", "units": WIDTH, "activation": "relu"}
    averaging = {"strategy": "parameter-averaging", "averaging_frequency": way[1]}
    return {
        "model": {"layers": [hidden, hidden, {"type": "Dense", "units": CLASSES}]},
        "input": [WIDTH],
        "batch_size": BATCH,
        "precision": "fp32",
        "optimizer": "sgd",
        "framework": "pytorch",
        "workers": [{"device": "cpu", "count": WORKERS, "step_s": round(pilot_s, 6)}],
        "devices_per_node": 1,
        "network_gbps": MEGABITS / 1000,
        **({"strategy": "data-parallel"} if way[0] == "DistributedDataParallel" else averaging),
    }


def write_records(times: dict[Way, list[float]], pilot_s: float) -> None:
    with open(ROOT / "data/records/averaging.jsonl", "w") as file:
        for way, each in times.items():
            figures = {"step_s": statistics.median(each), "step_s_min": min(each), "step_s_max": max(each)}
            record = {
                "id": f"averaging-benchmark/{way[0]}/{way[1]}",
                "source": "averaging-benchmark",
                "made_by": "benchmarks/bench_averaging.py --record",
                "job": job_of(way, pilot_s),
                "measured": {**{key: round(value, 6) for key, value in figures.items()}, "runs": len(each)},
            }
            print(json.dumps(record), file=file)


def main() -> int:
    if os.geteuid() != 0:
        print("parameter averaging: skipped, because network namespaces need root")
        return 0
    idle_pilot_s = statistics.median(on_workers(1, time_steps, [PILOT])[0][PILOT])
    ways = [(method, f) for f in FREQUENCIES for method in ("ParameterAveraging", "PeriodicModelAverager")]
    ways.append(("DistributedDataParallel", 1))
    # These hosts share a processor and slow each other, as real machines do not. So the pilot that counts is
    # one worker's, exchanging nothing, while the other host is busy too.
    with hosts(WORKERS, MEGABITS) as names:
        times = on_workers(WORKERS, time_steps, [PILOT, *ways], hosts=names)[0]
    pilot_s = statistics.median(times.pop(PILOT))
    if "--record" in sys.argv:
        write_records(times, pilot_s)
    step_s = {way: statistics.median(each) for way, each in times.items()}
    print(f"{WORKERS} workers at {MEGABITS} Mbit/s. A pilot's step takes {1000 * pilot_s:.2f} ms", end=" ")
    print(f"({1000 * idle_pilot_s:.2f} ms with the other host idle)")
    met = True
    for way in ways:
        forecasts = answers("estimate", [job_of(way, pilot_s), job_of(way, idle_pilot_s)])
        error, idle_error = (forecast["step_s"] / step_s[way] - 1 for forecast in forecasts)
        met &= abs(error) <= 0.15
        print(f"{way[0]:24} every {way[1]:2}: {1000 * step_s[way]:6.1f} ms;", end=" ")
        print(f"estimate {error:+.1%} ({idle_error:+.1%}), target 15%")
    for frequency in FREQUENCIES:
        ratio = statistics.median(times["ParameterAveraging", frequency]) / statistics.median(
            times["PeriodicModelAverager", frequency]
        )
        met &= ratio <= 1 + NOISE
        print(f"ours over PyTorch's averager at frequency {frequency}: {ratio:.3f} (target 1, noise {NOISE})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
