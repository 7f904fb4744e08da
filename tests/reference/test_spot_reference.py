"""Spot and clusters against published traces and runs."""

import csv
import json
import statistics
import subprocess
import sys

import pytest
from support import REFERENCE, ROOT, answer, answers

HOUR = 3600
TRACES = REFERENCE / "spot" / "traces.csv"
RUNS = REFERENCE / "measurements" / "transient.jsonl"


def script(name, *arguments):
    subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], check=True, capture_output=True)


# Table 3 of Wu and others, NSDI 2024.
@pytest.mark.parametrize(
    ("policy", "hours"), [("greedy", 17.2), ("uniform-progress", 22.9), ("optimal", 27.4)]
)
def test_work_on_spot_is_the_papers(policy, hours):
    limits = ["--work", "48h", "--deadline", "60h", "--restart", "0.2h", "--runs", 2400]
    result = answer(
        "simulate", *limits, "--trace", TRACES, "--trace-name", "2022-10-26/*", "--policy", policy
    )
    assert result["spot_work_s"] / HOUR == pytest.approx(hours, rel=0.12)
    assert result["missed_deadlines"] == 0


def test_the_shipped_rates_are_what_the_script_fits(tmp_path):
    script("fit_spot_rates.py", REFERENCE / "spot", tmp_path / "rates.csv")
    assert (tmp_path / "rates.csv").read_text() == (ROOT / "data" / "spot-rates.csv").read_text()


def test_fitted_rates_give_the_cost_that_their_traces_do(tmp_path):
    header, *rows = (ROOT / "data" / "spot-rates.csv").read_text().splitlines()
    job = ["--work", "100h", "--restart", "5m", "--checkpoint", "1m", "--checkpoint-interval", "30m"]
    errors = []
    with (REFERENCE / "spot" / "trace-index.csv").open() as file:
        names = [row["trace"] for row in csv.DictReader(file) if row["peak_instances"] == "1"]
    for name in names:
        (tmp_path / "spot-rates.csv").write_text(f"{header}\n{next(r for r in rows if r.endswith(name))}\n")
        fitted = answer("simulate", *job, env={"TRAINCAST_DATA": tmp_path})
        replayed = answer("simulate", *job, "--trace", TRACES, "--trace-name", name)
        errors.append(abs(fitted["cost_share"]["mean"] / replayed["cost_share"]["mean"] - 1))
    print(f"{len(errors)} traces: mean {statistics.mean(errors):.1%}, worst {max(errors):.1%}")
    assert statistics.mean(errors) < 0.05 and max(errors) < 0.15


def test_a_cluster_left_out_of_the_fit(tmp_path):
    script("fit_cluster.py", RUNS, "--output", tmp_path / "fit.json")
    fitted = json.loads((tmp_path / "fit.json").read_text())
    assert fitted["left_out_mean_error"] <= 0.04 and fitted["left_out_worst_error"] <= 0.10
    shipped = json.loads((ROOT / "data" / "cluster-calibration.json").read_text())
    assert shipped.keys() == fitted.keys()
    for key, value in fitted.items():
        assert shipped[key] == (value if isinstance(value, str) else pytest.approx(value, rel=0.15)), key


def test_runs_that_lost_workers_which_no_fit_has_seen():
    records = [json.loads(line) for line in RUNS.read_text().splitlines()]
    records = [record for record in records if record["measured"].get("revocations")]
    jobs = []
    for record in records:
        (kind,), losses = record["job"]["workers"], record["measured"]["revoked_at_s"]
        workers = [{**kind, "count": kind["count"] - len(losses)}]
        jobs.append(
            {**record["job"], "workers": workers + [{**kind, "count": 1, "revoked_at_s": t} for t in losses]}
        )
    pairs = zip(answers("estimate", jobs), records, strict=True)
    errors = [abs(result["total_s"] / record["measured"]["total_s"] - 1) for result, record in pairs]
    print(f"{len(errors)} runs: mean {statistics.mean(errors):.1%}, worst {max(errors):.1%}")
    assert statistics.mean(errors) <= 0.04 and max(errors) <= 0.10
