"""What must hold of any plan, cluster or simulation, over seeded random ones."""

import json
import math
import random

import pytest
from support import answer, answers

MODELS = [
    {"model": "resnet50"},
    {"model": "bert-base-uncased", "seq_len": 512},
    {"model": "llama-3.2-1b", "seq_len": 2048},
    {"model": "llama-3.1-8b", "seq_len": 4096},
    {"model": "qwen1.5-moe-a2.7b", "seq_len": 1024},
]
VARIANTS = [{}, {"market": "spot"}, {"cloud": "gcp"}, {"zero": 3}, {"allow": "offload"}, {"overhead_s": 900}]
FIGURES = ("total_s", "elapsed_s", "cost_usd")
SPENT = ("spot_work_s", "on_demand_work_s", "lost_work_s", "checkpointing_s", "restarting_s", "waiting_s")


def flags(keys):
    return [f"--{key.replace('_', '-')}={value}" for key, value in keys.items()]


def positive(value):
    return value is not None and 0 < value < math.inf


def draw_problem(draw):
    keys = draw.choice(MODELS) | draw.choice(VARIANTS)
    keys |= {"steps": draw.choice([20, 3000, 200000]), "global_batch": draw.choice([16, 48, 256])}
    return keys | {"max_devices": draw.choice([8, 12, 32])}


def check_figures(plan):
    for key in FIGURES:
        assert positive(plan[f"{key}_low"]) and positive(plan[f"{key}_high"])
        assert plan[f"{key}_low"] <= plan[key], key
        assert plan[key] <= plan[f"{key}_high"] or plan["revocations"], key
    assert plan["elapsed_s"] >= (plan["startup_s"] + plan["total_s"]) * (1 - 1e-9)
    assert plan["memory_needed_bytes"] <= plan["memory_capacity_bytes"]
    assert plan["nodes"] * plan["offer"]["count"] >= plan["devices"]
    assert plan["usd_hour"] == pytest.approx(plan["nodes"] * plan["offer"]["usd_hour"])
    # Waits for spot machines are free, and no cloud rounds up by more than a minute.
    paid_s = plan["cost_usd"] / plan["usd_hour"] * 3600
    assert (plan["startup_s"] + plan["total_s"]) * (1 - 1e-9) <= paid_s <= plan["elapsed_s"] + 60


@pytest.mark.parametrize("seed", range(12))
def test_plans_keep_their_limits_and_agree_with_estimate(seed):
    draw = random.Random(seed)
    keys = draw_problem(draw)
    anchor = draw.choice(answer("plan", *flags(keys))["front"])
    keys |= {
        "deadline": anchor["elapsed_s"] * draw.uniform(1, 3),
        "budget": anchor["cost_usd"] * draw.uniform(1, 3),
    }
    result = answer("plan", *flags(keys))
    named = [result[key] for key in ("cheapest", "fastest", "best_measured", "best_safe") if result[key]]
    plans = result["plans"] + named
    assert result["cheapest"]["cost_usd"] <= anchor["cost_usd"]
    for plan, estimate in zip(plans, answers("estimate", [plan["job"] for plan in plans]), strict=True):
        check_figures(plan)
        assert plan["elapsed_s"] <= keys["deadline"] and plan["cost_usd"] <= keys["budget"]
        assert plan["devices"] <= keys["max_devices"]
        assert result["cheapest"]["cost_usd"] <= plan["cost_usd"]
        assert result["fastest"]["elapsed_s"] <= plan["elapsed_s"]
        assert (estimate["fits"], estimate["global_batch"]) == (True, keys["global_batch"])
        for key in ("step_s", "total_s", "total_s_high", "memory_bytes", "tight", "device_is_unmeasured"):
            assert plan[key] == pytest.approx(estimate[key], rel=1e-12), key
        for key in (*FIGURES, "elapsed_s_high", "cost_usd_low", "cost_usd_high", "gpu_hours"):
            assert plan[key] == pytest.approx(estimate[key], rel=1e-9), key
    assert result["plans"][0] == (result["best_safe"] or result["gamble"])
    assert sorted(result["plans"], key=lambda plan: not plan["safe"]) == result["plans"]
    safe = answer("plan", *flags(keys), "--safe")
    assert (safe["plans"] or [None])[0] == result["best_safe"]
    for plan in safe["plans"]:
        assert min(plan["deadline_chance"], plan["budget_chance"]) >= 0.9
        assert not plan["tight"] and not plan["device_is_unmeasured"]


@pytest.mark.parametrize("seed", range(8))
def test_a_looser_limit_never_makes_the_best_plan_worse(seed):
    draw = random.Random(100 + seed)
    keys = draw_problem(draw)
    anchor = draw.choice(answer("plan", *flags(keys))["front"])
    keys |= {"deadline": anchor["elapsed_s"] * 1.01, "budget": anchor["cost_usd"] * 1.5}
    keys["risky"] = "true"
    keys["minimize"], measure = [("cost", "cost_usd"), ("time", "elapsed_s")][seed % 2]
    best = answer("plan", *flags(keys))["plans"][0][measure]
    for limit in ("deadline", "budget", "max_devices"):
        looser = keys | {limit: keys[limit] * draw.choice([2, 3])}
        assert answer("plan", *flags(looser))["plans"][0][measure] <= best, limit


def draw_cluster(draw):
    workers = []
    for index in range(draw.randint(1, 4)):
        worker = {"device": draw.choice(["T4", "L4", "V100"]), "count": draw.randint(1, 6)}
        worker |= draw.choice([{}, {"region": "us-west1"}, {"region": "europe-west4"}])
        worker |= draw.choice([{}, {"step_s": draw.uniform(0.02, 1)}])
        comings = [
            {},
            {"joins_at_s": 60},
            {"revoked_at_s": 100},
            {"revoked_at_s": 50, "replaced_after_s": 90},
        ]
        workers.append(worker | (draw.choice(comings) if index else {}))
    return {
        "model": draw.choice(["resnet32-cifar", "resnet18"]),
        "batch_size": 32,
        "steps": draw.choice([10, 5000, 100000]),
        "strategy": draw.choice(["data-parallel", "parameter-server", "parameter-averaging"]),
        "region": "us-central1",
        "workers": workers,
    }


def test_a_clusters_parts_add_up_and_its_plan_is_its_estimate():
    jobs = [draw_cluster(random.Random(seed)) for seed in range(60)]
    for index, (job, result) in enumerate(zip(jobs, answers("estimate", jobs), strict=True)):
        assert all(positive(result[key]) for key in ("step_s", "total_s", "cost_usd", "gpu_hours"))
        assert result["cost_usd_low"] <= result["cost_usd"] <= result["cost_usd_high"]
        assert min(result["cost"].values()) >= 0
        assert sum(result["cost"].values()) == pytest.approx(result["cost_usd"])
        assert sum(worker["share_of_work"] for worker in result["workers"]) == pytest.approx(1)
        assert result["total_s"] == pytest.approx(result["setup_s"] + result["steps"] * result["step_s"])
        if index < 12:
            plan = answer("plan", *flags(job | {"workers": json.dumps(job["workers"])}))["plans"][0]
            (again,) = answers("estimate", [plan["job"]])
            for key in ("total_s", "total_s_high", "cost_usd", "cost_usd_low", "cost_usd_high"):
                assert plan[key] == pytest.approx(again[key]), key


@pytest.mark.parametrize("seed", range(25))
def test_a_simulations_time_adds_up_and_its_policies_keep_their_order(seed, tmp_path):
    draw = random.Random(seed)
    work_s, restart_s = draw.choice([600, 36000, 500000]), draw.choice([0, 60, 900])
    keys = {"work": work_s, "restart": restart_s, "deadline": (work_s + restart_s) * draw.uniform(1, 2)}
    keys |= {"runs": 30, "seed": seed, "usd_hour": 3, "spot_usd_hour": draw.uniform(0.3, 2.5)}
    keys |= draw.choice(
        [
            {},
            {"checkpoint": 30, "checkpoint_interval": draw.choice(["best", 300])},
            {"checkpoint": 20, "notice": 30},
        ]
    )
    if seed % 2:
        times = sorted(draw.sample(range(20000, 200000), 40))
        rows = "".join(f"{time_s},{draw.randint(0, 2)}\n" for time_s in times)
        keys["trace"] = tmp_path / "trace.csv"
        keys["trace"].write_text("time_s,instances\n0,1\n" + rows)
    else:
        keys |= {"machines": draw.choice([1, 4]), "cloud": draw.choice(["aws", "gcp"])}
    costs = {}
    for policy in ("optimal", "greedy", "uniform-progress", "spot-only", "on-demand"):
        result = answer("simulate", *flags(keys), "--policy", policy)
        for spread in (result["total_s"], result["cost_usd"]):
            percentiles = [spread[key] for key in ("p10", "p50", "p90")]
            assert all(map(positive, percentiles))
            assert percentiles == pytest.approx(sorted(percentiles), rel=1e-12)
        assert min(result[key] for key in SPENT) >= 0
        assert sum(result[key] for key in SPENT) == pytest.approx(result["total_s"]["mean"]), policy
        assert result["spot_work_s"] + result["on_demand_work_s"] == pytest.approx(work_s), policy
        assert result["missed_deadlines"] == 0 or policy == "spot-only"
        costs[policy] = result["cost_usd"]["mean"]
    assert costs["on-demand"] == pytest.approx(3 * keys.get("machines", 1) * (work_s + restart_s) / 3600)
    assert costs["optimal"] <= 1.001 * min(costs["greedy"], costs["uniform-progress"], costs["on-demand"])
