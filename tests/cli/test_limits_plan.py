"""Past each limit on prices, devices, traces, simulations and searches comes a refusal that names it."""

import json
import resource
import subprocess

import pytest
from support import BUILD, TRAINCAST

CATALOG = "InstanceType,AcceleratorName,AcceleratorCount,Price"
PRICES = ("prices", "--prices", "table.csv")
PLAN = ("plan", "resnet50", "--steps", 100)
CLUSTER = ("estimate", "resnet50", "--workers")
BRIEF_LIVES = ("simulate", "--work", "1000h", "--mean-wait", "1s", "--restart", 0, "--mean-lifetime")

# The arguments, the words of the refusal, and a table's header, row and number of rows.
CASES = [
    (PRICES, "100,000 offers", "device,usd_hour", "T4,1", 100_001),
    (PRICES, "100,000 offers", CATALOG, "m{},T4,1,1", 100_001),
    (PRICES, "2,000 clouds and regions", "region,device,usd_hour", "r{},T4,1", 2001),
    (PRICES, "16,384 in one machine", "device,count,usd_hour", "T4,16385,1", 1),
    (PRICES, "16,384 in one machine", CATALOG, ",tpu-v6e-99999999999999999999,1,1", 1),
    (("devices", "table.csv:c1"), "1,000 devices", "device,fp32,memory_gib,memory_gb_s", "c{},1,1,1", 1001),
    (
        ("simulate", "--work", "1h", "--trace", "table.csv"),
        "10,000 traces",
        "trace,time_s,instances",
        "t{},0,1",
        10_001,
    ),
    ((*PLAN, "--prices", "table.csv"), "256 pairs", "device,usd_hour,network_gbps", "T4,1,1{}", 257),
    ((*PLAN, "--global-batch", 735134400, "--max-devices", "16M"), "100,000 sets of machines"),
    (
        ("plan", "llama-3-70b", "--framework", "megatron", "--steps", 9, "--global-batch", 735134400),
        "100,000,000 ways",
    ),
    (
        (
            "plan",
            "llama-3-70b",
            "--framework",
            "megatron",
            "--steps",
            9,
            "--global-batch",
            5040,
            "--exhaustive",
        ),
        "1,000,000 ways",
    ),
    ((*CLUSTER, json.dumps([{"step_s": 1}] * 257)), "256 entries"),
    ((*CLUSTER, json.dumps([{"step_s": 1, "count": 2**24}] * 2)), "16,777,216 devices"),
    (("simulate", "--work", "1h", "--runs", "11M"), "10000000"),
    ((*BRIEF_LIVES, "1s"), "1,000,000 revocations"),
    ((*BRIEF_LIVES, "10s", "--policy", "optimal", "--deadline", "1100h"), "20,000 revocations"),
    ((*BRIEF_LIVES, "1m", "--runs", "1M"), "give fewer --runs"),
]


def cap_memory():
    if "sanitize" not in BUILD.name:
        resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2)


@pytest.mark.parametrize("case", CASES, ids=[case[1] for case in CASES])
def test_a_limit_is_named(case, tmp_path):
    words, message, *table = case
    if table:
        header, row, count = table
        (tmp_path / "table.csv").write_text("\n".join([header, *map(row.format, range(count)), ""]))
    done = subprocess.run(
        [TRAINCAST, *map(str, words)],
        cwd=tmp_path,
        preexec_fn=cap_memory,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
