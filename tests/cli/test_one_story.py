"""An answer's time, cost, network and memory describe one set-up, and its first lines are the truth."""

import json
import random
import re

import pytest
from support import ROOT, answer, answers, refusal, run

UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def test_a_price_is_never_put_on_another_machines_time():
    job = ("llama-3.1-8b", "--device", "GH200", "--devices", 8, "--zero", 3, "--tokens", "1B")
    assumed, rented = answer("estimate", *job), answer("estimate", *job, "--cloud", "lambda")
    assert (assumed["cost_usd"], assumed["offer"]) == (None, None)
    assert (rented["job"]["devices_per_node"], rented["job"]["network_gbps"]) == (1, 10)
    assert assumed["as_rented"]["cost_usd"] == rented["cost_usd"]
    assert rented["total_s"] > 5 * assumed["total_s"]


def test_every_cost_is_that_of_the_forecast_machines():
    draw = random.Random(0)
    jobs = [
        {"model": draw.choice(["resnet50", "gpt2"]), "steps": 5000, "batch_size": 4}
        | {"device": draw.choice(["T4", "L4", "A10", "A100", "H100", "GH200", "RTX-4090", "B200"])}
        | {"devices": draw.choice([1, 2, 3, 8, 12, 16, 64])}
        | draw.choice([{}, {"market": "spot"}, {"cloud": "aws"}, {"cloud": "gcp"}, {"network_gbps": 50}])
        for _ in range(200)
    ]
    priced = [result for result in answers("estimate", jobs) if result["offer"]]
    assert len(priced) > 80
    for result, again in zip(priced, answers("estimate", [result["job"] for result in priced]), strict=True):
        job, offer = result["job"], result["offer"]
        assert (
            offer["count"] >= job["devices_per_node"]
            and offer["nodes"] * job["devices_per_node"] >= job["devices"]
        )
        assert offer["nodes"] == 1 or (offer["network_gbps"] or 10) >= job["network_gbps"]
        paid_s = result["cost_usd"] / result["usd_hour"] * 3600
        assert (result["startup_s"] + result["total_s"]) * (1 - 1e-9) <= paid_s <= result["elapsed_s"] + 60
        assert (again["elapsed_s"], again["cost_usd"]) == pytest.approx(
            (result["elapsed_s"], result["cost_usd"])
        )


def test_the_headline_counts_revocations():
    job = "llama-3.1-8b --device H100 --devices 64 --zero 3 --tokens 100B --batch-size 2"
    job += " --market spot --cloud aws"
    result = answer("estimate", *job.split())
    simulated = answer("simulate", *job.split(), "--policy", "spot-only", "--runs", 400)
    assert result["elapsed_s"] == pytest.approx(simulated["total_s"]["mean"], rel=0.25)
    assert result["cost_usd"] == pytest.approx(simulated["cost_usd"]["mean"], rel=0.05)
    days = re.search(r"^Time +([\d.]+) days", run("estimate", *job.split()).stdout, re.MULTILINE)[1]
    assert float(days) == pytest.approx(result["elapsed_s"] / 86400, rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_every_row_of_a_comparison_does_the_same_training(seed):
    draw = random.Random(seed)
    model = draw.choice(["gpt2", "resnet50", "llama-3.2-1b", "bert-base-uncased"])
    flags = draw.choice(["--steps 1000", "--samples 1M", ""]) + draw.choice(
        ["", " --devices 4", " --grad-accum 3"]
    )
    rows = answer("estimate", model, *flags.split())["estimates"]
    (work,) = {(row["global_batch"], row["steps"], row["job"]["optimizer"]) for row in rows}
    roomiest = max(rows, key=lambda row: row["memory_capacity_bytes"])["device"]
    assert work[0] == answer("estimate", model, *flags.split(), "--device", roomiest)["global_batch"]


def test_a_comparison_folds_away_what_does_not_fit():
    words = ("estimate", "llama-3.2-3b", "--batch-size", 1, "--steps", 100)
    rows = answer(*words)["estimates"]
    misfit = next(row["device"] for row in reversed(rows) if not row["fits"])
    assert not re.search(f"^  {misfit} ", run(*words).stdout, re.MULTILINE)
    assert re.search(f"^  {misfit} ", run(*words, "--verbose").stdout, re.MULTILINE)


@pytest.mark.parametrize("job", ["gpt2 --device A100", "resnet50 --device T4", "llama-3.1-8b --device L4"])
def test_the_memory_line_is_the_sum_of_its_breakdown(job):
    text = run("estimate", *job.split()).stdout
    number, unit = re.search(r"^Memory .*?needs ([\d.]+) (\w+)", text, re.MULTILINE).groups()
    table = text.split(f"Where the {number} {unit} of memory go\n")[1].split("\n\n")[0]
    parts = [float(size) * UNITS[name] for size, name in re.findall(r"([\d.]+) (.iB)", table)]
    assert sum(parts) == pytest.approx(float(number) * UNITS[unit], rel=0.01)


def test_the_verdict_names_the_unstated_choice_that_flips_it():
    job = ("resnet50", "--device", "V100")
    batch = answer("estimate", *job)["max_batch_size"] * 4 // 5
    result = answer("estimate", *job, "--batch-size", batch)
    swing = result["sensitivity"][0]
    assert (result["fits"], swing["flips_verdict"], swing["change"]) == (True, True, {"precision": "fp32"})
    stated = answer("estimate", *job, "--batch-size", batch, "--precision", "fp32")
    assert (stated["fits"], stated["memory_needed_bytes"]) == (False, swing["memory_needed_bytes"])
    assert "--precision fp32" in " ".join(
        run("estimate", *job, "--batch-size", batch).stdout.split("\n\n")[0].split()
    )


def test_routine_assumptions_come_on_request():
    words = ("estimate", "resnet50", "--device", "T4", "--steps", 100)
    result = answer(*words)
    short, whole = (" ".join(run(*words, *more).stdout.split()) for more in ([], ["--verbose"]))
    for note, code in zip(result["assumptions"], result["assumption_codes"], strict=True):
        assert note in whole
        assert (note in short) == (code == "caution") or code.startswith("default")
    assert "detail" in result["assumption_codes"]


@pytest.mark.parametrize(("device", "count", "per_node"), [("RTX-4090", 4, 4), ("A100", 16, 8), ("T4", 3, 1)])
def test_devices_and_workers_give_one_answer(device, count, per_node):
    job = {"model": "gpt2", "batch_size": 4, "steps": 1000, "devices_per_node": per_node, "network_gbps": 25}
    whole, listed = answers(
        "estimate",
        [job | {"device": device, "devices": count}, job | {"workers": [{"device": device, "count": count}]}],
    )
    for key in ("step_s", "step_s_high", "total_s", "memory_needed_bytes"):
        assert listed[key] == pytest.approx(whole[key]), key


def test_a_machine_of_unknown_ram_is_a_gamble_for_a_job_that_offloads(tmp_path):
    prices = tmp_path / "prices.csv"
    job = ("llama-3.1-8b", "--tokens", "100M", "--offload", "optimizer", "--zero", 2, "--prices", prices)
    limits = ("--global-batch", 256, "--max-devices", 1)
    header = "instance,device,usd_hour,memory_gib\n"
    prices.write_text(header + "known,L40S,3,256\nunknown,L40S,1,\nsmall,L40S,0.5,64\n")
    result = answer("plan", *job, *limits)
    assert result["plans"][0]["offer"]["instance"] == "known" and "host-memory" in result["gamble"]["risks"]
    assert answer("estimate", *job, "--device", "L40S")["offer"]["instance"] == "known"
    assert "GiB of RAM" in run("plan", *job, *limits).stdout
    prices.write_text(header + "small,L40S,0.5,64\n")
    assert answer("plan", *job, *limits)["obstacle"]["limit"] == "host-memory"


def test_a_page_never_replaces_an_input(tmp_path):
    text = json.dumps({"model": "resnet50", "device": "T4"})
    (tmp_path / "job.json").write_text(text)
    (tmp_path / "link").symlink_to("job.json")
    assert "is an input" in refusal("estimate", "--job", "job.json", "--html", "link", cwd=tmp_path)
    assert (tmp_path / "job.json").read_text() == text


def test_an_answer_says_that_a_pilot_moved_it_and_a_flag_leaves_that_out(tmp_path):
    env = {"TRAINCAST_HOME": tmp_path}
    job = ("--model", "resnet50", "--device", "A100", "--batch-size", 128)
    before = answer("estimate", *job, env=env)
    (tmp_path / "log").write_text(
        "".join(f"step {i} took {2 * before['step_s']:.4f}\n" for i in range(1, 60))
    )
    pattern = r"step (?<step>\d+) took (?<step_s>[\d.]+)"
    run("pilot", tmp_path / "log", "--pattern", pattern, "--steps", 1000, *job, env=env)
    after = answer("estimate", *job, env=env)
    assert after["pilots"] == 1 and after["step_s"] > 1.5 * before["step_s"]
    assert "1 pilot" in run("estimate", *job, env=env).stdout.splitlines()[1]
    assert answer("estimate", *job, "--no-store", env=env) == before


@pytest.mark.parametrize("seed", range(4))
def test_no_forecast_passes_the_peak_however_it_is_corrected(seed, tmp_path):
    draw = random.Random(seed)
    env = {"TRAINCAST_HOME": tmp_path}
    job = {
        "model": draw.choice(["resnet50", "bert-base-uncased"]),
        "device": draw.choice(["A100", "L4", "H100"]),
    }
    flags = ("--model", job["model"], "--device", job["device"], "--batch-size", 8)
    before = answer("estimate", *flags, env=env)
    step_s = before["step_s"] * before["mfu"] / 0.95  # a small batch, run almost at the peak
    (tmp_path / "log").write_text("".join(f"step {i} took {step_s:.7f}\n" for i in range(1, 60)))
    pattern = r"step (?<step>\d+) took (?<step_s>[\d.]+)"
    run("pilot", tmp_path / "log", "--pattern", pattern, "--steps", 1000, *flags, env=env)
    jobs = [job | {"batch_size": 2**power, "grad_accum": draw.choice([1, 8])} for power in range(10)]
    results = answers("estimate", [job | {"batch_size": 8}, *jobs], env=env)
    assert results[0]["pilots"] == 1
    assert max(result["mfu"] for result in results) <= 1 + 1e-9


def test_a_config_is_not_sharded_for_a_trifle():
    words = ("plan", ROOT / "examples/qlora.yml", "--device", "L4", "--devices", 2)
    assert answer(*words, cwd=ROOT)["plans"][0]["job"]["zero"] == 0


@pytest.mark.parametrize("trainer", ["transformers", "trl", "plain", "torchtune"])
@pytest.mark.parametrize("model", ["llama-3.1-8b", "qwen2.5-7b", "qwen2.5-32b"])
def test_advice_states_the_memory_that_following_it_takes(model, trainer):
    job = {"model": model, "trainer": trainer, "device": "L4", "batch_size": 2}
    advice = answers("estimate", [job])[0]["advice"]
    followed = answers("estimate", [job | remedy["change"] for remedy in advice])
    assert advice and [one["memory_needed_bytes"] for one in followed] == [
        pytest.approx(remedy["memory_bytes"], rel=0.01) for remedy in advice
    ]


def test_short_samples_are_packed_without_a_data_set():
    job = {"model": "llama-3.2-1b", "device": "H100", "seq_len": 4096, "batch_size": 2, "packing": True}
    short, packed = answers(
        "estimate", [job | {"samples": 64000, "mean_seq_len": 128}, job | {"samples": 2000}]
    )
    assert (short["steps"], short["step_s"]) == (1000, packed["step_s"])
    assert answers("estimate", [short["job"]])[0]["total_s"] == short["total_s"]
