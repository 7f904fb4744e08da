"""Prices, devices, plans, clusters and simulations, at `scale` times their usual size."""

import json
from collections.abc import Callable
from pathlib import Path

DEVICES = ["T4", "L4", "A100-SXM4-80GB", "H100-SXM5-80GB"]
JOB = ["resnet50", "--samples", "1.28M", "--epochs", "90"]


def save(folder: Path, name: str, rows: list[str]) -> str:
    (folder / name).write_text("\n".join(rows) + "\n")
    return str(folder / name)


def offers(folder: Path, scale: int) -> str:
    rows = [
        f"cloud{i % 5},region{i % 41},m{i},{DEVICES[i % 4]},{2 ** (i % 3)},"
        f"{1 + i * 7919 % 997 / 100},100,note {i}"
        for i in range(5000 * scale)
    ]
    return save(
        folder, "offers.csv", ["cloud,region,instance,device,count,usd_hour,network_gbps,caveat", *rows]
    )


def catalog(folder: Path, scale: int) -> list[str]:
    rows = ["InstanceType,AcceleratorName,AcceleratorCount,Region,AvailabilityZone,Price"]
    for zone in range(500 * scale):
        place = f"r{zone // 3},z{zone}"
        rows += [f",T4,{count},{place},{0.35 * count}" for count in (1, 2, 4)]
        rows += [f"n1-standard-{cpus},,,{place},{0.05 * cpus}" for cpus in (1, 2, 4, 8, 16, 32, 64)]
    return ["prices", "--prices", save(folder, "gcp.csv", rows)]


def devices(folder: Path, scale: int) -> list[str]:
    rows = [f"card{i},{10 + i},24,900" for i in range(100 * scale)]
    return ["devices", save(folder, "cards.csv", ["device,fp32,memory_gib,memory_gb_s", *rows]) + ":card99"]


def workers(scale: int) -> str:
    return json.dumps([{"device": DEVICES[i % 2], "region": f"region{i}"} for i in range(25 * scale)])


def traces(folder: Path, scale: int) -> list[str]:
    rows = [f"zone{i},{600 * at},{at * 7 % 11 // 3}" for at in range(100) for i in range(500 * scale)]
    path = save(folder, "traces.csv", ["trace,time_s,instances", *rows])
    return ["simulate", "--work", "8h", "--deadline", "12h", "--trace", path, "--trace-name", "*"]


def simulation(hours: int, *more: str) -> list[str]:
    return ["simulate", "--work", f"{hours}h", "--deadline", f"{1.25 * hours}h", "--cloud", "aws", *more]


CASES: dict[str, Callable[[Path, int], list[str]]] = {
    "prices: offers": lambda folder, scale: ["prices", "--all", "--prices", offers(folder, scale)],
    "prices: a SkyPilot catalog": catalog,
    "devices: a file of them": devices,
    "plan: offers": lambda folder, scale: ["plan", *JOB, "--prices", offers(folder, scale)],
    "plan: devices": lambda _, scale: [
        *("plan", "llama-3-70b", "--seq-len", "8192", "--tokens", "1T", "--global-batch", "1024"),
        *("--max-devices", str(1024 * scale)),
    ],
    "estimate: offers for a cluster": lambda folder, scale: [
        *("estimate", *JOB, "--workers", '[{"device": "T4"}, {"device": "L4"}]'),
        *("--prices", offers(folder, scale)),
    ],
    "estimate: kinds of worker": lambda _, scale: [
        *("estimate", *JOB, "--workers", workers(scale), "--usd-device-hour", "1")
    ],
    "simulate: traces": traces,
    "simulate: runs": lambda _, scale: simulation(48, "--runs", str(30000 * scale)),
    "simulate: work": lambda _, scale: simulation(480 * scale),
    # Up to some hundred hours the optimum weighs ever more schedules at once, and then a fixed number.
    "simulate: work, optimally": lambda _, scale: simulation(
        2000 * scale, "--policy", "optimal", "--runs", "10"
    ),
}
