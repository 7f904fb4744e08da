#!/usr/bin/env python3
"""Fits the coefficients of parameter servers and of traffic between regions to records of whole runs.

Records that share a `group` are repeats of one cluster, and count once, by their median. Runs that lost a
worker are left out. Every forecast comes from the built command, so no formula is repeated here.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TRAINCAST = Path(os.environ.get("TRAINCAST_BUILD", ROOT / "build")) / "traincast"
NAME = "cluster-calibration.json"
CREDIT = (
    "Fitted by scripts/fit_cluster.py to the runs of Shijian Li, Robert J. Walls, Lijie Xu and Tian Guo, "
    "Speeding up Deep Learning with Transient Servers, ICAC 2019 (cake-lab/transient-deep-learning 87c6717)"
)

# Where the fit starts, and stays if the records say nothing: round figures, and the textbook queue.
PRIOR = {
    "server_bytes_per_s": 1e9,
    "server_scaling": 1.0,
    "queueing": 0.5,
    "wan_bytes_per_s": 1e8,
    "wan_window_bytes": 4e6,
}
PRIOR_WEIGHT = 0.01
NUDGE = 1e-4

Vector = list[float]
Cluster = tuple[dict[str, Any], float]


def read_clusters(path: Path) -> dict[str, Cluster]:
    runs = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        if not record["measured"].get("revocations"):
            runs[record.get("group", record["id"])].append(record)
    return {
        name: (records[0]["job"], statistics.median(record["measured"]["total_s"] for record in records))
        for name, records in runs.items()
    }


def coefficients(point: Vector) -> dict[str, float]:
    return {name: prior * math.exp(x) for (name, prior), x in zip(PRIOR.items(), point, strict=True)}


def log_errors(point: Vector, clusters: list[Cluster]) -> Vector:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, NAME).write_text(json.dumps({"version": 1, "spread": 1, **coefficients(point)}))
        lines = subprocess.run(
            [TRAINCAST, "estimate", "--jobs", "-", "--json", "--usd-device-hour", "1"],
            input="".join(json.dumps(job) + "\n" for job, _ in clusters),
            env={**os.environ, "TRAINCAST_DATA": folder, "TRAINCAST_HOME": folder},
            capture_output=True,
            encoding="utf-8",
            check=True,
        ).stdout.splitlines()
    return [
        math.log(json.loads(line)["total_s"] / time) for line, (_, time) in zip(lines, clusters, strict=True)
    ]


def solve(rows: list[Vector]) -> Vector:
    """Gauss-Jordan on a positive definite system, whose right-hand side is the last column."""
    for i, pivot in enumerate(rows):
        pivot[:] = [value / pivot[i] for value in pivot]
        for row in rows:
            if row is not pivot:
                row[:] = [value - row[i] * above for value, above in zip(row, pivot, strict=True)]
    return [row[-1] for row in rows]


def fit(clusters: list[Cluster], point: Vector) -> Vector:
    """Gauss-Newton on log time."""
    for _ in range(30):
        errors = log_errors(point, clusters) + [PRIOR_WEIGHT * x for x in point]
        slopes = []
        for i in range(len(point)):
            nudged = [x + NUDGE * (i == j) for j, x in enumerate(point)]
            after = log_errors(nudged, clusters) + [PRIOR_WEIGHT * x for x in nudged]
            slopes.append([(a - b) / NUDGE for a, b in zip(after, errors, strict=True)])
        step = solve(
            [[sum(a * b for a, b in zip(u, v, strict=True)) for v in [*slopes, errors]] for u in slopes]
        )
        point = [x - max(-0.5, min(0.5, change)) for x, change in zip(point, step, strict=True)]
        if max(map(abs, step)) < 0.005:
            return point
    raise SystemExit("the fit did not settle")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, help="JSON Lines, such as transient.jsonl")
    parser.add_argument("--output", type=Path, default=ROOT / "data" / NAME)
    parser.add_argument("--credit", default=CREDIT, help="where the records came from")
    options = parser.parse_args()

    clusters = read_clusters(options.records)
    point = fit(list(clusters.values()), [0.0] * len(PRIOR))
    left_out = {}
    for name, cluster in clusters.items():
        others = [other for key, other in clusters.items() if key != name]
        left_out[name] = log_errors(fit(others, point), [cluster])[0]
        print(f"{math.expm1(left_out[name]):+7.1%}  {name}")
    sizes = [abs(math.expm1(error)) for error in left_out.values()]
    print(f"{len(sizes)} clusters left out: mean error {statistics.mean(sizes):.1%}, worst {max(sizes):.1%}")

    figures = {
        **coefficients(point),
        "spread": math.sqrt(statistics.mean(error**2 for error in left_out.values())),
        "left_out_mean_error": statistics.mean(sizes),
        "left_out_worst_error": max(sizes),
    }
    rounded = {name: float(f"{value:.3g}") for name, value in figures.items()}
    options.output.write_text(
        json.dumps({"version": 1, "source": options.credit, **rounded}, indent=2) + "\n"
    )


if __name__ == "__main__":
    main()
