"""`validate` and `refit`, on records made from a known truth."""

import json

import pytest
from support import answer, answers, refusal, run

JOBS = [
    {"model": model, "device": device, "batch_size": batch, "precision": "amp-fp16"}
    for model in ("vgg11", "alexnet", "gpt2")
    for device in ("T4", "V100", "A10", "H100")
    for batch in (2, 4)
]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_scores_are_those_worked_by_hand(tmp_path):
    job = JOBS[0]
    forecast = answers("estimate", [job])[0]
    measured = [{"step_s": forecast["step_s"] / factor} for factor in (1.02, 0.95, 1.1, 3, 1.0)]
    measured += [
        {"memory_bytes": forecast["memory_reserved_bytes"] / 1.25, "memory_kind": "reserved"},
        {"oom": True},
    ]
    records = [{"source": "lab", "job": job, "measured": figures} for figures in measured]
    records.append({"source": "lab", "job": {**job, "batch_size": 10**6}, "measured": {"oom": True}})
    records.append({"source": "lab", "job": {**job, "device": "abacus"}, "measured": {"step_s": 1}})
    done = run("validate", write_records(tmp_path / "lab.jsonl", records), "--json")
    scores = json.loads(done.stdout)["sources"]["lab"]
    assert scores["rows"] == 5
    assert scores["median_error"] == pytest.approx(0.05)
    assert scores["p90_error"] == pytest.approx(0.1 + 0.6 * (2 - 0.1))
    assert scores["coverage"] == pytest.approx(0.8)
    assert scores["memory_median_error"] == pytest.approx(0.25)
    assert (scores["oom_caught"], scores["oom_rows"], scores["skipped"]) == (1, 2, 1)
    assert "lab.jsonl:9" in done.stderr


def test_a_malformed_record_is_named(tmp_path):
    path = write_records(tmp_path / "lab.jsonl", [{"job": JOBS[0], "measured": {"step_s": -1}}])
    assert "lab.jsonl:1: measured.step_s" in refusal("validate", path)


def test_refit_learns_reproducibly_and_a_left_out_source_stays_unseen(tmp_path):
    forecasts = answers("estimate", JOBS)
    records = [
        {"source": source, "job": job, "measured": {"step_s": forecast["step_s"] * factor}}
        for source, factor in [("a", 1.3), ("b", 1.3), ("c", 1.3), ("odd", 2.6)]
        for job, forecast in zip(JOBS, forecasts, strict=True)
    ]
    path = write_records(tmp_path / "labs.jsonl", records)
    report = answer("refit", path, "--output", tmp_path / "calibration.json")
    assert report == answer("refit", path)
    assert report["left_out"]["sources"]["sources"]["odd"]["bias"] == pytest.approx(-0.5, abs=0.03)
    assert answer("validate", path)["sources"]["a"]["median_error"] == pytest.approx(0.3 / 1.3)
    assert answer("validate", path, env={"TRAINCAST_DATA": tmp_path})["sources"]["a"]["median_error"] < 0.06


def test_a_calibration_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "calibration.json").write_text('{"version": 2, "coefficients": {}}')
    assert "upgrade" in refusal("estimate", "vgg11", "--device", "T4", env={"TRAINCAST_DATA": tmp_path})
