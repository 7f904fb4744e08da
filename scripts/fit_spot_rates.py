#!/usr/bin/env python3
"""Rewrites data/spot-rates.csv: scripts/fit_spot_rates.py FOLDER

FOLDER holds traces.csv, trace-index.csv, gcp-lifetimes.csv and gcp-revocation-cdf.csv; docs/spot.md names
their sources. Each zone's lifetimes, and its waits for a replacement, are fitted by a mixture of two
exponentials, since a machine that has lasted a while is far safer than a new one.
"""

import csv
import itertools
import math
import random
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

OUTPUT = Path(__file__).resolve().parent.parent / "data" / "spot-rates.csv"
HOUR_S = 3600
FEWEST_LOSSES = 5
SOURCES = {"spot-traces": "skypilot-org/spot-traces 221da1a", "bamboo": "uclasystem/bamboo 8080929"}

Trace = list[tuple[float, int]]


class Span(NamedTuple):
    seconds: float
    ended: bool  # False if it was still going when the record stopped
    weight: float = 1.0


class Mixture(NamedTuple):
    short_share: float
    short_s: float
    long_s: float


class Zone(NamedTuple):
    cloud: str
    region: str
    device: str
    devices_per_machine: str
    lives: list[Span]
    waits: list[Span]
    source: str


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def region_of(zone: str) -> str:
    return re.sub(r"-?[a-z]$", "", zone)


def fit_mixture(spans: list[Span]) -> Mixture:
    """Maximum likelihood by expectation-maximisation, with censoring."""
    mean = sum(s.seconds * s.weight for s in spans) / sum(s.weight for s in spans if s.ended)
    # A record cannot show that machines last much longer than it does.
    longest = max(mean, 3 * max(s.seconds for s in spans))
    share, means = 0.5, [mean / 5, mean * 2]
    for _ in range(200):
        weights, times, ends = [0.0, 0.0], [0.0, 0.0], [1e-9, 1e-9]
        for seconds, ended, weight in spans:
            odds = [
                p * math.exp(-seconds / m) / (m if ended else 1)
                for p, m in zip((share, 1 - share), means, strict=True)
            ]
            for phase in (0, 1):
                part = weight * odds[phase] / sum(odds)
                weights[phase] += part
                times[phase] += part * seconds
                ends[phase] += part * ended
        share = weights[0] / sum(weights)
        means = [min(max(t / e, 1.0), longest) for t, e in zip(times, ends, strict=True)]
    return Mixture(share, means[0], means[1])


def follow_machines(trace: Trace) -> tuple[list[Span], list[Span]]:
    """Lifetimes and waits. A trace has only counts, so a loss takes machines at random."""
    chance = random.Random(0)
    held: list[float] = []
    lost: list[float] = []
    lives, waits = [], []
    for now, count in trace:
        while len(held) > count:
            lives.append(Span(now - held.pop(chance.randrange(len(held))), True))
            lost.append(now)
        while len(held) < count:
            held.append(now)
            if lost:
                waits.append(Span(now - lost.pop(0), True))
    end = trace[-1][0]
    return lives + [Span(end - t, False) for t in held], waits + [Span(end - t, False) for t in lost]


def burst_exponent(trace: Trace) -> float:
    """b, such that a group of N machines is interrupted N^b times as often as one. 1 means no bursts."""

    def interruptions_per_s(size: int) -> float:
        hits = watched = 0.0
        for (start, before), (end, after) in itertools.pairwise(trace):
            if before >= size:
                watched += (end - start) * before
                hits += before * (1 - math.comb(min(after, before), size) / math.comb(before, size))
        return hits / watched

    peak = max(count for _, count in trace)
    sizes = [size for size in (2, 4, 8, 16, 32) if size <= max(2, 0.75 * peak)]
    alone = interruptions_per_s(1)
    products = sum(math.log(size) * math.log(interruptions_per_s(size) / alone) for size in sizes)
    return products / sum(math.log(size) ** 2 for size in sizes)


def traced_zones(folder: Path) -> tuple[list[Zone], dict[str, float]]:
    """A zone for each trace, and each cloud's burst exponent from its fleets of held machines."""
    traces: dict[str, Trace] = defaultdict(list)
    for row in read(folder / "traces.csv"):
        traces[row["trace"]].append((float(row["time_s"]), int(row["instances"])))
    zones, exponents = [], defaultdict(list)
    for row in read(folder / "trace-index.csv"):
        trace = traces[row["trace"]]
        place = row["cloud"], region_of(row["zone"]), row["device"], row["gpus_per_instance"]
        zones.append(Zone(*place, *follow_machines(trace), f"{SOURCES[row['source']]}: {row['trace']}"))
        if row["kind"] == "preemption" and int(row["peak_instances"]) > 1:
            exponents[row["cloud"]].append(burst_exponent(trace))
    return zones, {cloud: statistics.median(values) for cloud, values in exponents.items()}


def surveyed_zones(folder: Path) -> list[Zone]:
    """Machines that were rented once and not replaced. One that expired or was released is censored."""
    cohorts: dict[tuple[str, str, str], list[Span]] = defaultdict(list)
    for row in read(folder / "gcp-lifetimes.csv"):
        key = region_of(row["zone"]), row["device"], "cake-lab/transient-deep-learning 87c6717"
        cohorts[key].append(Span(float(row["lifetime_s"]), row["end"] == "revoked"))
    cohorts = {key: lives for key, lives in cohorts.items() if sum(s.ended for s in lives) >= FEWEST_LOSSES}
    curves = read(folder / "gcp-revocation-cdf.csv")
    for (region, device), rows in itertools.groupby(curves, lambda row: (row["region"], row["device"])):
        points = [(0.0, 0.0)] + [(float(row["hours"]) * HOUR_S, float(row["share_revoked"])) for row in rows]
        lives = [Span((a + b) / 2, True, q - p) for (a, p), (b, q) in itertools.pairwise(points) if q > p]
        survivors = Span(points[-1][0], False, 1 - points[-1][1])
        cohorts[region, device, "cake-lab/CM-DARE 263b7f1"] = [*lives, survivors]
    return [
        Zone("gcp", region, device, "1", lives, [], by) for (region, device, by), lives in cohorts.items()
    ]


def fitted_rows(folder: Path) -> list[list[str]]:
    zones, exponents = traced_zones(folder)
    zones += surveyed_zones(folder)
    rows = []
    for zone in zones:
        # Where nobody asked for a replacement, the waits are those of the cloud's other records.
        waits = zone.waits or [wait for other in zones if other.cloud == zone.cloud for wait in other.waits]
        numbers = [*fit_mixture(zone.lives), *fit_mixture(waits), exponents[zone.cloud]]
        rows.append([*zone[:4], *(f"{float(f'{number:.3g}'):g}" for number in numbers), zone.source])
    return rows


def main(folder: str, output: str = str(OUTPUT)) -> None:
    fitted = [f"{what}_{part}" for what in ("life", "wait") for part in Mixture._fields]
    rows = [[*Zone._fields[:4], *fitted, "burst_exponent", "source"], *fitted_rows(Path(folder))]
    with open(output, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
