"""`fit`, on records of an invented machine whose times follow a known rule, and on the public database."""

import csv
import itertools
import json
import random
import statistics

import pytest
from support import ROOT, answer, answers, refusal, run

SMALL = "--max-layers 6 --min-units 100 --min-inputs 100 --optimizers sgd,adam --losses mse"


def generate(count, seed):
    done = run("generate", "dense", "--count", count, "--seed", seed, *SMALL.split())
    return [json.loads(line) for line in done.stdout.splitlines()]


def true_step_s(job):
    """8 GFLOP/s, 0.2 ms a layer, and 2 or 12 ns a weight for the update."""
    widths = job["input"] + [layer["units"] for layer in job["model"]["layers"]]
    weights = [a * b for a, b in itertools.pairwise(widths)]
    flops = 2 * job["batch_size"] * (3 * sum(weights) - weights[0])
    return flops / 8e9 + 2e-4 * len(weights) + sum(weights) * (2e-9 if job["optimizer"] == "sgd" else 12e-9)


def add(jobs, times, device="cpu", **more):
    records = [
        {"job": job | {"device": device}, "measured": {"step_s": step_s, "setup_s": 20}, **more}
        for job, step_s in zip(jobs, times, strict=True)
    ]
    run("db", "import", "-", stdin="".join(json.dumps(record) + "\n" for record in records))


def teach(count):
    jobs, noise = generate(count, seed=1), random.Random(0)
    add(jobs, [true_step_s(job) * noise.lognormvariate(0, 0.03) for job in jobs])


def error_on_new_jobs():
    jobs = generate(40, seed=2)
    pairs = zip(answers("estimate", jobs, "--device", "cpu"), jobs, strict=True)
    return statistics.median(abs(forecast["step_s"] / true_step_s(job) - 1) for forecast, job in pairs)


@pytest.mark.parametrize(
    ("features", "most"), [("ops", 0.03), ("structure", 0.35), ("units", 0.25), ("flops", 0.1)]
)
def test_each_encoding_learns_the_machine(features, most):
    before = error_on_new_jobs()
    teach(80)
    result = answer("fit", "--features", features)
    after = error_on_new_jobs()
    assert after < most < before
    assert result["median_error"] == pytest.approx(after, rel=0.6, abs=0.03)
    (forecast,) = answers("estimate", generate(1, seed=2), "--device", "cpu")
    assert forecast["setup_s"] == pytest.approx(20, rel=0.1)
    assert features in " ".join(forecast["assumptions"])


def test_a_few_records_already_help():
    before = error_on_new_jobs()
    teach(5)
    run("fit")
    assert error_on_new_jobs() < before / 2


@pytest.mark.parametrize("features", ["ops", "structure"])
def test_the_error_is_of_jobs_left_out(features):
    """Times that are pure noise cannot be learnt, however often each job is repeated."""
    jobs, noise = generate(30, seed=1), random.Random(0)
    times = [0.01 * noise.lognormvariate(0, 1) for _ in jobs]
    add(jobs * 3, [step_s * factor for factor in (1, 1.01, 1.02) for step_s in times])
    result = answer("fit", "--features", features)
    assert result["median_error"] > 0.3
    assert result["fits"][0]["repeat_error"] == pytest.approx(0.01, rel=0.02)


def test_a_job_outside_the_records_gets_a_warning_and_a_wider_interval():
    def width(done):
        forecast = json.loads(done.stdout)
        return forecast["step_s_high"] / forecast["step_s_low"]

    teach(40)
    run("fit")
    inside = run(
        "estimate", "--job", "-", "--device", "cpu", "--json", stdin=json.dumps(generate(1, seed=1)[0])
    )
    outside = run("estimate", "resnet50", "--device", "cpu", "--json")
    assert inside.stderr == ""
    assert "outside what you measured" in outside.stderr
    assert "family cnn" in outside.stderr
    assert width(outside) > 1.3 * width(inside)


def test_dry_runs_and_forgetting_leave_the_shipped_calibration():
    before = error_on_new_jobs()
    teach(10)
    run("fit", "--dry-run")
    assert error_on_new_jobs() == before
    run("fit")
    run("fit", "--forget")
    assert error_on_new_jobs() == before


def test_a_named_gpus_records_move_only_its_forecasts():
    def step_s(jobs, device, *flags):
        return [forecast["step_s"] for forecast in answers("estimate", jobs, "--device", device, *flags)]

    jobs = [{"model": name, "batch_size": size} for name in ("resnet18", "resnet50") for size in (16, 32, 64)]
    new = [{"model": "resnet34", "batch_size": 48}]
    before = step_s(new, "T4"), step_s(new, "L4"), step_s(new, "T4", "--framework", "keras")
    add(jobs, [2 * each for each in step_s(jobs, "T4")], device="Tesla T4")
    run("fit")
    assert step_s(new, "T4")[0] == pytest.approx(2 * before[0][0], rel=0.06)
    assert (step_s(new, "L4"), step_s(new, "T4", "--framework", "keras")) == before[1:]


def test_features_export_scaled_and_one_hot(tmp_path):
    teach(20)
    run("fit", "--features", "structure", "--export", tmp_path / "table.csv", "--html", tmp_path / "fit.html")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert len(rows) == 20
    for column in ("batch_size", "layer1_units", "layer2_activation"):
        assert (min(float(row[column]) for row in rows), max(float(row[column]) for row in rows)) == (0, 1)
    assert all({row["optimizer_sgd"], row["optimizer_adam"]} == {"0", "1"} for row in rows)
    page = (tmp_path / "fit.html").read_text()
    for title in ("Loss curves", "forecast against measured", "by optimizer", "by loss", "by batch size"):
        assert title in page


def test_an_imported_records_code_is_never_run(tmp_path):
    (tmp_path / "net.py").write_text("def build(): pass\n")
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    python.chmod(0o755)
    add([{"model": f"{tmp_path}/net.py:build", "input": [4]}], [1.0], hardware=answer("env")["hardware"])
    assert "never run" in refusal("fit", env={"TRAINCAST_PYTHON": python})
    assert answer("db recheck", "--older-than", 0, env={"TRAINCAST_PYTHON": python})["due"] == 0
    assert not (tmp_path / "ran").exists()


def test_an_empty_store_is_explained():
    assert "calibrate" in refusal("fit")


def test_the_public_database_imports_and_can_be_fitted():
    files = sorted((ROOT / "data" / "records").glob("*.jsonl"))
    count = sum(len(file.read_text().splitlines()) for file in files)
    assert answer("db import", *files) == {"imported": count, "duplicates": 0}
    hardware = answer("db list", "--framework", "keras", "--limit", 1)["records"][0]["hardware"]
    done = run("fit", "--hardware", hardware, "--framework", "keras", "--json")
    assert done.stderr == ""
    assert json.loads(done.stdout)["median_error"] < 0.2
