import json
import math
from statistics import NormalDist

import pytest
from support import answer, answers, refusal, run

RESNET = ("resnet50", "--samples", "1.28M", "--epochs", 30, "--global-batch", 512)
LLAMA = ("llama-3.1-8b", "--seq-len", 4096, "--tokens", "1B", "--global-batch", 128, "--max-devices", 64)


def global_batch(job):
    split = math.prod(job.get(f"{kind}_parallel", 1) for kind in ("tensor", "pipeline", "context"))
    return job["batch_size"] * job["grad_accum"] * job["devices"] / split


@pytest.mark.parametrize("words", [RESNET, LLAMA])
def test_estimate_agrees_with_every_plan(words):
    result = answer("plan", *words, "--top", 20)
    plans = result["plans"] + result["front"]
    for plan, estimate in zip(plans, answers("estimate", [plan["job"] for plan in plans]), strict=True):
        assert (estimate["total_s"], estimate["fits"], estimate["tight"]) == (
            plan["total_s"],
            True,
            plan["tight"],
        )
        assert estimate["cost_usd"] <= plan["cost_usd"]
        assert global_batch(plan["job"]) == result["global_batch"]
        assert plan["nodes"] * plan["offer"]["count"] >= plan["devices"]
        assert not {"lora_rank", "weight_bits", "offload"} & plan["job"].keys()
    costs = [plan["cost_usd"] for plan in result["plans"]]
    assert len(costs) == 20
    assert costs == sorted(costs)


def test_given_keys_stay_fixed():
    fixed = {
        "precision": "amp-fp16",
        "zero": 0,
        "recompute": "full",
        "batch_size": 16,
        "devices_per_node": 4,
        "cloud": "gcp",
    }
    result = answer("plan", *RESNET, *(f"--{key}={value}" for key, value in fixed.items()))
    assert len(result["plans"]) == 5
    for plan in result["plans"] + result["front"]:
        assert fixed.items() <= plan["job"].items()
        assert plan["offer"]["cloud"] == "gcp"


def test_a_batch_size_alone_is_the_global_batch():
    result = answer("plan", "resnet50", "--batch-size", 64, "--steps", 1000)
    assert {plan["devices"] for plan in result["plans"] + result["front"]} == {1}


def test_what_is_learnt_changes_only_when_allowed():
    words = ("llama-3.1-8b", "--tokens", "10M", "--global-batch", 8, "--device", "T4", "--max-devices", 1)
    obstacle = answer("plan", *words)["obstacle"]
    assert obstacle["limit"] == "memory"
    assert obstacle["needed"] > 8e9 * 16 > obstacle["allowed"]
    job = answer("plan", *words, "--allow", "lora,quantization")["plans"][0]["job"]
    assert (job["lora_rank"], job["weight_bits"]) == (16, 4)


def test_each_obstacle_says_by_how_much():
    front = answer("plan", *RESNET)["front"]
    fastest, cheapest = front[0], front[-1]
    for limits, limit, needed in [
        (("--deadline", 60), "deadline", fastest["elapsed_s"]),
        (("--budget", 0.01), "budget", cheapest["cost_usd"]),
        (
            ("--deadline", fastest["elapsed_s"], "--budget", cheapest["cost_usd"]),
            "budget",
            fastest["cost_usd"],
        ),
    ]:
        result = answer("plan", *RESNET, *limits)
        assert (result["plans"], result["obstacle"]["limit"], result["obstacle"]["needed"]) == (
            [],
            limit,
            needed,
        )
    assert "The deadline of" in run("plan", *RESNET, "--deadline", 60).stdout
    assert answer("plan", *RESNET, "--device", "RTX-3060")["obstacle"]["limit"] == "offers"


def test_the_chance_of_meeting_the_deadline_follows_the_interval():
    words = (*RESNET, "--device", "L4", "--devices", 4)
    plan = answer("plan", *words)["plans"][0]
    assert answer("plan", *words, "--deadline", plan["elapsed_s"])["plans"][0][
        "deadline_chance"
    ] == pytest.approx(0.5)
    chance = answer("plan", *words, "--deadline", plan["elapsed_s_high"])["plans"][0]["deadline_chance"]
    assert NormalDist().inv_cdf(chance) == pytest.approx(1.28, abs=0.35)


def test_the_safe_plan_leads_and_the_gamble_follows():
    best = answer("plan", *LLAMA)["plans"][0]
    words = (*LLAMA, "--deadline", best["elapsed_s"] * 1.01)
    result = answer("plan", *words)
    first, gamble = result["plans"][0], result["gamble"]
    assert first["deadline_chance"] >= 0.9 and not first["tight"]
    assert gamble["cost_usd"] < first["cost_usd"] and gamble["risks"]
    assert answer("plan", *words, "--risky")["plans"][0] == gamble
    assert first["layout"] in " ".join(
        run("plan", *words, "--emit", "sbatch").stdout.replace("#", "").split()
    )
    assert not any(plan["tight"] for plan in answer("plan", *LLAMA, "--no-tight", "--top", 50)["plans"])


def test_an_unstated_network_is_slow_and_said_to_be():
    result = answer("plan", *LLAMA, "--cloud", "lambda", "--devices", 16)
    assert {(plan["job"]["network_gbps"], plan["network_assumed"]) for plan in result["plans"]} == {
        (10, True)
    }
    assert any("slow 10 Gb/s" in note for note in result["assumptions"])


def test_an_offer_without_a_price_is_never_the_cheapest(tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text("instance,gpu,gpus,usd_per_hour\nsmall,T4,1,0.50\nunpriced,H100-SXM5-80GB,1,\n")
    words = (*RESNET, "--prices", prices, "--max-devices", 1)
    assert {plan["offer"]["instance"] for plan in answer("plan", *words)["plans"]} == {"small"}
    fastest = answer("plan", *words, "--minimize", "time")["plans"][0]
    assert (fastest["offer"]["instance"], fastest["cost_usd"]) == ("unpriced", None)


def test_own_cluster_by_time_gpu_hours_and_energy():
    words = (
        *RESNET,
        "--device",
        "RTX-3090",
        "--max-devices",
        8,
        "--devices-per-node",
        4,
        "--network-gbps",
        100,
    )
    fastest, leanest = (
        answer("plan", *words, "--minimize", what)["plans"][0] for what in ("time", "gpu-hours")
    )
    assert (fastest["offer"], fastest["cost_usd"]) == (None, None)
    assert fastest["total_s"] < leanest["total_s"]
    assert fastest["gpu_hours"] > leanest["gpu_hours"]
    plan = answer("plan", *words, "--usd-kwh", 0.3)["plans"][0]
    assert plan["cost_usd"] == pytest.approx(0.3 * answers("estimate", [plan["job"]])[0]["energy_kwh"])


def test_spot_is_ranked_with_its_revocations():
    plans = answer("plan", *RESNET, "--market", "spot")["plans"]
    assert [plan["cost_usd"] for plan in plans] == sorted(plan["cost_usd"] for plan in plans)
    for plan, estimate in zip(plans, answers("estimate", [plan["job"] for plan in plans]), strict=True):
        assert plan["revocations"] > 0
        assert plan["total_s"] == estimate["total_s"]
        assert (plan["elapsed_s"], plan["cost_usd"]) == (estimate["elapsed_s"], estimate["cost_usd"])
        assert plan["total_s_low"] < plan["elapsed_s_low"] < plan["elapsed_s_high"]


SERVED = ("resnet32-cifar", "--batch-size", 128, "--steps", 64000, "--strategy", "parameter-server")


def test_clusters_choose_workers_and_servers():
    words = (*SERVED, "--device", "V100", "--max-devices", 8, "--cloud", "gcp")
    result = answer("plan", *words)
    assert result["fastest"]["devices"] == 8
    assert result["fastest"]["job"]["parameter_servers"] > 1
    for plan, estimate in zip(
        result["front"], answers("estimate", [plan["job"] for plan in result["front"]]), strict=True
    ):
        assert (plan["total_s"], plan["cost_usd"]) == (estimate["total_s"], estimate["cost_usd"])
    spot = answer("plan", *words, "--market", "spot")["fastest"]
    assert spot["elapsed_s"] > spot["total_s"] + spot["startup_s"]


def test_listed_workers_stay_as_they_are():
    workers = [{"device": "T4", "count": 2}, {"device": "L4", "count": 1}]
    assert answer("plan", *SERVED, "--workers", json.dumps(workers))["plans"][0]["job"]["workers"] == workers


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("resnet50",), "needs the run's length"),
        ((*RESNET, "--batch-size", 100), "the nearest valid value is 500"),
        ((*RESNET, "--devices", 16, "--max-devices", 8), "above max_devices"),
        ((*RESNET, "--usd-device-hour", 1), "needs the device"),
        ((*RESNET, "--device", "T4", "--precision", "fp8"), "which the T4 lacks"),
        ((*RESNET, "--allow", "magic"), "allow takes"),
        ((*LLAMA, "--tensor-parallel", 3), "does not divide the attention heads"),
    ],
)
def test_refusals(words, message):
    assert message in refusal("plan", *words)


def test_this_machine_is_one_machine():
    result = answer("plan", "resnet32-cifar", "--steps", 100, "--device", "cpu", "--minimize", "time")
    assert [plan["devices"] for plan in result["plans"]] == [1]


def test_plans_follow_the_users_own_fit(tmp_path):
    jobs = [
        {"model": model, "device": "T4", "batch_size": batch_size}
        for model in ("resnet18", "resnet34", "resnet50", "vgg11", "vgg16")
        for batch_size in (8, 16, 24, 32, 48, 64)
    ]
    words = (*RESNET, "--device", "T4", "--max-devices", 4)
    before = answer("plan", *words)["plans"][0]
    estimates = answers("estimate", jobs)
    records = [
        {"job": job, "measured": {"step_s": 2 * e["step_s"]}} for job, e in zip(jobs, estimates, strict=True)
    ]
    (tmp_path / "records.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    run("db", "import", tmp_path / "records.jsonl")
    run("fit", "--device", "T4")
    after = answer("plan", *words)["plans"][0]
    assert after["cost_usd"] == pytest.approx(2 * before["cost_usd"], rel=0.25)
    assert after["total_s"] == answers("estimate", [after["job"]])[0]["total_s"]
    assert after == answer("plan", *words, "--exhaustive")["plans"][0]


def test_hardware_without_cuda_is_a_gamble_unless_it_is_named(tmp_path):
    (tmp_path / "prices.csv").write_text("device,usd_hour\nMI300X,0.1\nH100,3\n")
    words = (*RESNET, "--prices", tmp_path / "prices.csv", "--max-devices", 1)
    result = answer("plan", *words, "--html", tmp_path / "plan.html")
    assert (result["gamble"]["device"], result["gamble"]["risks"]) == ("MI300X", ["porting"])
    assert result["plans"][0]["device"] == "H100-SXM5-80GB"
    assert "(not CUDA)" in (tmp_path / "plan.html").read_text()
    assert "porting" in run("plan", *words, "--emit", "sbatch", "--risky").stderr
    assert "H100" in run("plan", *words, "--emit", "sbatch").stdout
    assert answer("plan", *words, "--device", "MI300X", "--safe")["plans"][0]["device"] == "MI300X"

    barely = (*words, "--budget", result["best_safe"]["cost_usd"])
    result = answer("plan", *barely)
    assert result["best_safe"] is None
    assert result["plans"][1]["budget_chance"] == pytest.approx(0.5, abs=0.01)
    assert run("plan", *barely).stdout.startswith("Gamble ")
    refused = run("plan", *barely, "--emit", "sbatch", status=1)
    assert (refused.stdout, "--risky" in refused.stderr) == ("", True)
    assert answer("plan", *barely, "--safe")["obstacle"]["limit"] == "risk"


@pytest.mark.parametrize(("more", "unmeasured"), [({}, True), ({"step_s": 0.1}, False)])
def test_a_cluster_says_if_it_rests_on_unmeasured_hardware(more, unmeasured):
    words = (*SERVED, "--workers", json.dumps([{"device": "T4"}, {"device": "DGX-Spark"} | more]))
    assert answer("estimate", *words)["device_is_unmeasured"] is unmeasured
    assert answer("plan", *words, "--usd-device-hour", 1)["plans"][0]["device_is_unmeasured"] is unmeasured


def test_only_a_trainer_that_splits_models_gets_a_pipeline(tmp_path):
    (tmp_path / "ds.json").write_text('{"zero_optimization": {"stage": 1}, "bf16": {"enabled": true}}')

    def degrees(*words):
        result = answer("plan", *LLAMA, "--device", "A100", "--cloud", "lambda", *words)
        jobs = [plan["job"] for plan in result["plans"] + result["front"]]
        return {key for job in jobs for key in job if "parallel" in key and job[key]}

    assert degrees() == set()
    assert "pipeline_parallel" in degrees("--framework", "megatron")
    assert "pipeline_parallel" not in degrees("--framework", "megatron", "--zero", 3)
    assert degrees("--from", tmp_path / "ds.json") == set()
