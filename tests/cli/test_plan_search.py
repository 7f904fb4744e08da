"""The search against brute force."""

import json
import math
import random

import pytest
from support import answer, run

DEVICES = ["T4", "L4", "RTX-4090", "A100-PCIE-40GB", "A100-SXM4-80GB", "H100-SXM5-80GB", "MI300X"]


def flags(keys):
    return [f"--{key.replace('_', '-')}={value}" for key, value in keys.items()]


def draw_offers(draw, path, sizes):
    offers = [
        (device, draw.choice(sizes), draw.choice([None, 25, 400])) for device in draw.sample(DEVICES, 3)
    ]
    rows = [
        f"{device},{size},{size * draw.uniform(0.5, 3):.3f},{size * draw.uniform(0.2, 1):.3f},{gbps or ''}"
        for device, size, gbps in offers
    ]
    path.write_text("\n".join(["device,count,usd_hour,spot_usd_hour,network_gbps", *rows]))
    return offers


def every_job(base, offers, global_batch, most):
    """Written from the manual, with no code shared with the search."""
    for device, size, gbps in offers:
        for devices in (n for n in range(1, most + 1) if global_batch % n == 0):
            machines = {"devices_per_node": min(size, devices)} | (
                {"network_gbps": gbps or 10} if devices > size else {}
            )
            fsdp = base["sharding"] == "fsdp2"
            stages = [0] if devices == 1 else [0, 2, 3] if fsdp else [0, 1, 2, 3]
            shardings = [{"zero": zero} for zero in stages]
            shardings += [{"zero": 3, "shard_group": size}] if fsdp and 1 < size < devices else []
            share = global_batch // devices
            for batch in (n for n in range(1, share + 1) if share % n == 0):
                for sharding in shardings:
                    for recompute in ("none", "full"):
                        yield (
                            base
                            | machines
                            | sharding
                            | {
                                "device": device,
                                "devices": devices,
                                "batch_size": batch,
                                "grad_accum": share // batch,
                                "recompute": recompute,
                            }
                        )


def is_safe(estimate, deadline):
    """The top of the 80% interval is the 90th percentile; a tenth more allows for its skew."""
    return (
        not estimate["tight"]
        and estimate["device"] != "MI300X"
        and 1.1 * estimate["elapsed_s_high"] < deadline
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_best_plan_is_the_best_of_every_estimate(seed, tmp_path):
    draw = random.Random(seed)
    prices = tmp_path / "prices.csv"
    offers = draw_offers(draw, prices, [1, 2, 4])
    base = draw.choice(
        [
            {"model": "resnet50"},
            {"model": "bert-base-uncased", "seq_len": 512},
            {"model": "llama-3.2-1b", "seq_len": 2048},
            {"model": "llama-3.2-3b", "seq_len": 1024},
        ]
    )
    base |= {"steps": draw.choice([100, 20000]), "sharding": draw.choice(["deepspeed", "fsdp2"])}
    global_batch = draw.choice([8, 32, 256])
    lines = "".join(json.dumps(job) + "\n" for job in every_job(base, offers, global_batch, 8))
    printed = run("estimate", "--jobs", "-", "--json", "--prices", prices, stdin=lines).stdout
    estimates = [json.loads(line) for line in printed.splitlines()]
    points = [(e["total_s"] + 78, e["cost_usd"], e["gpu_hours"]) for e in estimates if e["fits"]]
    deadline, budget = draw.choice(points)[0] * 1.01, draw.choice(points)[1] * 1.01
    allowed = [point for point in points if point[0] <= deadline and point[1] <= budget]
    limits = {
        "deadline": deadline,
        "budget": budget,
        "global_batch": global_batch,
        "max_devices": 8,
        "prices": prices,
    }
    for index, (objective, key) in enumerate(
        [("time", "elapsed_s"), ("cost", "cost_usd"), ("gpu-hours", "gpu_hours")]
    ):
        result = answer("plan", *flags(base | limits), "--minimize", objective, "--risky")
        best = [plan[key] for plan in result["plans"][:1]]
        assert best == pytest.approx(sorted(point[index] for point in allowed)[:1], rel=1e-9)
    safe = [e["cost_usd"] for e in estimates if e["fits"] and is_safe(e, 2 * deadline)]
    first = answer("plan", *flags(base | limits | {"deadline": 2 * deadline, "budget": 1e12}))["plans"][0]
    assert first["safe"] or not safe
    assert first["cost_usd"] <= min(safe, default=math.inf) * (1 + 1e-9)
    front, cheapest = [], math.inf
    for seconds, usd, _ in sorted(points):
        if usd < cheapest:
            front += [seconds, cheapest := usd]
    assert [plan[key] for plan in result["front"] for key in ("elapsed_s", "cost_usd")] == pytest.approx(
        front, rel=1e-9
    )


def outcomes(result):
    plans = [*result["plans"], *result["front"], result["fastest"], result["cheapest"]]
    plans += [result["best_safe"], result["best_measured"]]
    return [plan and (plan["device"], plan["devices"], plan["total_s"], plan["cost_usd"]) for plan in plans]


@pytest.mark.parametrize("seed", range(30))
def test_bounds_change_no_answer(seed, tmp_path):
    draw = random.Random(seed)
    draw_offers(draw, tmp_path / "prices.csv", [1, 4, 8])
    keys = {
        "model": draw.choice(["gpt2", "llama-3.2-1b", "llama-3.1-8b", "qwen1.5-moe-a2.7b", "gemma-3-27b"]),
        "global_batch": draw.choice([4, 24, 64]),
        "steps": draw.choice([50, 5000]),
        "max_devices": draw.choice([8, 16]),
        "prices": tmp_path / "prices.csv",
    }
    keys["seq_len"] = draw.choice([128, 1024] if keys["model"] == "gpt2" else [256, 2048, 8192])
    keys |= draw.choice(
        [
            {},
            {"lora_rank": 16},
            {"framework": "megatron"},
            {"framework": "megatron"},
            {"trainer": "torchtitan"},
            {"precision": "bf16"},
            {"compile": "true"},
            {"market": "spot"},
        ]
    )
    keys |= draw.choice([{}, {"minimize": "time"}, {"deadline": "6h"}, {"budget": 40}])
    words = flags(keys | draw.choice([{}, {}, {"overhead_s": 600}, {"safe": "true"}]))
    quick, whole = answer("plan", *words), answer("plan", *words, "--exhaustive")
    assert outcomes(quick) == outcomes(whole)
    assert quick["considered"] <= 1.1 * whole["considered"]  # it also probes the leanest layouts


@pytest.mark.parametrize("limits", [[], ["--minimize=time"]])
@pytest.mark.parametrize("model", ["llama-3.2-1b", "qwen2.5-0.5b", "smollm2-135m"])
def test_no_pipeline_is_missed_where_the_head_outweighs_a_stage(model, limits, tmp_path):
    prices = tmp_path / "offers.csv"
    prices.write_text("device,count,usd_hour,network_gbps\nA10G,1,1,2\n")
    keys = {"seq_len": 512, "steps": 10**5, "global_batch": 16, "max_devices": 16, "framework": "megatron"}
    words = [model, *flags(keys | {"prices": prices}), *limits]
    quick, whole = answer("plan", *words), answer("plan", *words, "--exhaustive")
    assert outcomes(quick) == outcomes(whole)
    assert any(plan["job"].get("pipeline_parallel", 1) > 1 for plan in whole["plans"])
