"""`estimate` on one machine: the arithmetic around the forecast, comparisons, and bad input."""

import json
import math

import pytest
from support import answer, answers, refusal, run

RESNET = {"model": "resnet50", "device": "A100-SXM4-80GB", "batch_size": 256}
RESNET_PARAMS = 25_557_032  # torchvision's own count


def estimate(**keys):
    return answers("estimate", [{**RESNET, **keys}])[0]


def test_a_run_is_its_steps_its_set_up_and_its_overhead():
    result = estimate(samples="1.28M", epochs=90, overhead_s="30m", devices=4, usd_device_hour=2)
    steps = 90 * math.ceil(1_280_000 / (4 * 256))
    assert result["steps"] == steps
    assert result["total_s"] == pytest.approx(steps * result["step_s"] + result["setup_s"] + 1800)
    assert result["gpu_hours"] == pytest.approx(4 * result["total_s"] / 3600)
    assert result["cost_usd"] == pytest.approx(2 * result["gpu_hours"])
    assert 0.2 * 0.4 < result["energy_kwh"] / result["gpu_hours"] < 0.4  # a 400 W card


def test_what_is_not_known_is_null():
    result = estimate()
    assert [result[key] for key in ("total_s", "gpu_hours", "energy_kwh", "cost_usd")] == [None] * 4
    assert estimate(device="RTX-3060", steps=10)["cost_usd"] is None


def test_resnet_50_is_near_a_published_time():
    # Lambda's deeplearning-benchmark took 0.80 s for this step.
    result = estimate(batch_size=1280, precision="amp-fp16", framework_version="1.13")
    assert result["step_s"] == pytest.approx(0.80, rel=0.15)
    assert result["fits"]


def test_a_slow_loader_sets_the_pace():
    result = estimate(loader_samples_per_s=100, devices=2)
    assert result["step_s"] == pytest.approx(2 * 256 / 100)
    assert result["breakdown"]["time"]["loader_s"] > 0.9 * result["step_s"]
    assert estimate(loader_samples_per_s=1e6)["step_s"] == estimate()["step_s"]


@pytest.mark.parametrize(
    ("optimizer", "state_bytes"), [("sgd", 0), ("momentum", 4), ("adam", 8), ("adagrad", 4), ("adadelta", 8)]
)
def test_weights_and_state_take_their_known_bytes(optimizer, state_bytes):
    parts = estimate(precision="fp32", optimizer=optimizer)["breakdown"]["memory"]
    assert parts["weights_bytes"] == 4 * RESNET_PARAMS
    assert parts["optimizer_bytes"] == state_bytes * RESNET_PARAMS


def test_the_largest_batch_is_the_last_that_fits():
    most = estimate()["max_batch_size"]
    assert estimate(batch_size=most)["fits"]
    assert estimate(batch_size=most)["tight"]
    assert not estimate(batch_size=most + 1)["fits"]


def test_a_job_that_does_not_fit_keeps_its_times_and_gets_a_change_that_keeps_its_batch():
    result = estimate(device="T4", batch_size=1024)
    assert not result["fits"]
    assert result["step_s"] > 0
    changed = estimate(**{"device": "T4", **result["advice"][0]["change"]})
    assert changed["fits"]
    assert not changed["tight"]
    assert changed["global_batch"] == 1024


def test_faster_formats_and_links_are_faster():
    times = [estimate(precision=name)["step_s"] for name in ("fp64", "fp32", "tf32", "amp-bf16")]
    assert times == sorted(times, reverse=True)
    assert estimate(compile=True)["step_s"] < estimate()["step_s"]
    slow, fast = (estimate(devices=16, network_gbps=rate)["step_s"] for rate in (5, 400))
    assert slow > fast > estimate()["step_s"]


def test_a_format_that_the_card_lacks_runs_at_its_ordinary_rate():
    result = estimate(device="V100-SXM2-32GB", precision="bf16")
    assert result["step_s"] > 1.5 * estimate(device="V100-SXM2-32GB", precision="fp16")["step_s"]
    assert any("no tensor cores for bf16" in note for note in result["assumptions"])


def test_every_choice_is_listed():
    notes = " ".join(answer("estimate", "resnet50", "--device", "A100")["assumptions"])
    for word in (
        "A100-SXM4-40GB",
        "framework",
        "precision",
        "optimizer",
        "loss",
        "memory_format",
        "batch_size",
    ):
        assert word in notes


def width(result):
    return result["step_s_high"] / result["step_s_low"]


def test_the_interval_widens_where_evidence_is_thin():
    assert width(estimate(device="MI300X")) > 1.15 * width(estimate())
    assert width(estimate(batch_size=1)) > width(estimate(batch_size=1, host_speed=1))
    assert estimate(batch_size=1, host_speed=2)["step_s"] < estimate(batch_size=1)["step_s"]


def test_a_comparison_puts_the_cheapest_that_fits_first():
    rows = answer("estimate", "resnet50", "--samples", "1M", "--batch-size", 512)["estimates"]
    costs = [row["cost_usd"] for row in rows if row["fits"]]
    assert len(costs) > 5
    assert costs == sorted(costs)
    assert [row["fits"] for row in rows] == sorted((row["fits"] for row in rows), reverse=True)
    assert not rows[-1]["fits"]


def test_a_comparison_names_what_it_left_out():
    result = answer("estimate", "gpt2", "--device", "T4,H100", "--precision", "fp8")
    assert [row["device"] for row in result["estimates"]] == ["H100-SXM5-80GB"]
    assert "fp8" in result["left_out"]["T4"]


def test_flags_a_job_file_and_the_echoed_job_give_one_answer(tmp_path):
    flags = answer("estimate", "resnet50", "--device=A100-SXM4-80GB", "--batch-size", "256", "--compile")
    (tmp_path / "job.json").write_text(json.dumps({**RESNET, "compile": True}), encoding="utf-8-sig")
    assert answer("estimate", "--job", tmp_path / "job.json") == flags
    assert answers("estimate", [flags["job"]])[0]["step_s"] == flags["step_s"]


def test_a_bad_line_gets_an_error_and_the_rest_are_answered():
    first, bad, last = answers(
        "estimate", [{"model": "vgg11"}, {"modle": "x"}, RESNET], "--device", "T4", status=1
    )
    assert (first["device"], last["device"]) == ("T4", "A100-SXM4-80GB")
    assert "standard input:2" in bad["error"]
    assert "the nearest is model" in bad["error"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--batch-size 0", ["batch_size", "nearest valid value is 1"]),
        ("--batch-size -4", ["batch_size", "nearest valid value is 1"]),
        ("--batch-size 2.5", ["batch_size", "whole number"]),
        ("--batch-size 1e30", ["batch_size", "largest valid value"]),
        ("--precision bf61", ["precision", "bf16"]),
        ("--precision fp8", ["precision", "A100", "amp-bf16"]),
        ("--input 3,0,224", ["input"]),
        ("--epochs 3", ["epochs needs samples"]),
        ("--steps 5 --tokens 5", ["keep one"]),
        ("--tokens 1B", ["tokens", "samples"]),
        ("--framework-version latest", ["framework_version"]),
        ("--device H1000", ["H100"]),
    ],
)
def test_bad_input_names_the_field_and_a_way_out(flags, words):
    message = refusal("estimate", "resnet50", "--device", "A100", *flags.split())
    assert all(word in message for word in words), message


def test_a_wrong_command_line_exits_with_2():
    assert "batch" in refusal("estimate", "resnet50", "--batchsize", 4, status=2)
    assert "estimate" in refusal("estimat", status=2)
    assert "needs a value" in refusal("estimate", "resnet50", "--device", status=2)
    assert "MODEL" in refusal("estimate", status=2)


def test_the_answer_comes_first_and_wraps_to_the_terminal():
    lines = run(
        "estimate", "resnet50", "--device", "L4", "--steps", 1000, env={"COLUMNS": 60}
    ).stdout.splitlines()
    leads = [line.split()[0] for line in lines[1 : lines.index("")] if not line.startswith(" ")]
    assert leads == ["Time", "Step", "Memory", "Cost", "Uses"]
    assert max(map(len, lines)) <= 60


def test_a_key_that_changes_nothing_is_named():
    notes = estimate(averaging_frequency=50)["assumptions"]
    assert "averaging_frequency changes nothing without strategy parameter-averaging." in notes


def test_a_job_at_the_edge_of_memory_only_may_fit():
    edge = estimate(batch_size=estimate()["max_batch_size"])
    assert edge["fit_chance"] < 0.75
    assert "tight, but may fit" in run("estimate", "--job", "-", stdin=json.dumps(edge["job"])).stdout


def test_no_batch_fits_only_as_the_job_is_set_up():
    text = run("estimate", "qwen2.5-7b", "--lora", "--gpu", "4090", "--seq-len", 2048).stdout
    assert "no batch fits as it is set up" in text


def test_the_cost_says_why_it_is_that_of_other_machines():
    text = run("estimate", "resnet50", "--gpu", "4090", "--gpus", 2).stdout
    assert "Cost    no offer has 2 of these GPUs in one machine. On 2 x " in text


@pytest.mark.parametrize(
    ("name", "hint"),
    [("sdxl", "is stable-diffusion-xl "), ("FLUX", "are flux.1-dev, flux.1-schnell "), ("qwen", " more ")],
)
def test_a_short_name_gets_the_models_that_it_could_mean(name, hint):
    assert hint in refusal("estimate", name, "--gpu", "H100")


def test_a_script_without_the_two_dashes_gets_them_as_the_remedy():
    assert "`-- python train.py`" in refusal("estimate", "--gpu", "H100", "python", "train.py", status=2)
    assert "`-- python train.py`" in refusal("estimate", "train.py", "--gpu", "H100")


def test_a_pilot_with_a_gpu_and_no_model_is_told_what_to_leave_out_or_add():
    message = refusal("pilot", "slurm-1.out", "--epochs", 90, "--gpu", "H100", status=2)
    assert "leave out --gpu" in message
    assert "add --model" in message
