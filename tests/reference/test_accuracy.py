"""Accuracy on published measurements that the fit did not see. docs/accuracy.md has the figures.

Files of timm models need timm, so they are left out here. The bounds catch a change for the worse.
"""

import pytest
from support import REFERENCE, answer

FILES = [
    path for path in sorted((REFERENCE / "measurements").glob("*.jsonl")) if '"timm:' not in path.read_text()
]


@pytest.fixture(scope="module")
def refitted():
    return answer("refit", *FILES)


@pytest.fixture(scope="module")
def unseen(refitted):
    return refitted["left_out"]["sources"]["summary"]


def test_every_record_is_forecast_and_the_shipped_calibration_is_current(refitted):
    shipped = answer("validate", *FILES)
    assert sum(scores["skipped"] for scores in shipped["sources"].values()) == 0
    ours, best = shipped["summary"]["whole_steps"], refitted["fitted"]["summary"]["whole_steps"]
    assert ours["median_error"] < best["median_error"] + 0.01
    assert ours["memory_median_error"] < best["memory_median_error"] + 0.01


@pytest.mark.parametrize(
    ("kind", "bound"),
    [
        ("fine_tuning", 0.15),
        ("image_models", 0.15),
        ("pre_training", 0.105),
        ("amd", 0.2),
        ("tpu_and_apple", 0.2),
    ],
)
def test_step_time_with_a_team_left_out(unseen, kind, bound):
    assert unseen[kind]["median_error"] < bound


def test_step_time_with_a_device_or_some_jobs_left_out(refitted):
    left_out = refitted["left_out"]
    assert left_out["devices"]["summary"]["single_node"]["median_error"] < 0.12
    assert left_out["jobs"]["summary"]["pre_training"]["median_error"] < 0.085


def test_memory_with_a_team_left_out(unseen):
    steps = unseen["whole_steps"]
    assert steps["memory_median_error"] < 0.095
    assert steps["oom_caught"] >= 0.9 * steps["oom_rows"]
    assert steps["wrongly_rejected"] <= 0.03 * steps["ran_rows"]


def test_the_intervals_hold(unseen):
    steps = unseen["whole_steps"]
    assert 0.75 <= steps["coverage"] <= 0.88
    assert 0.7 <= steps["memory_coverage"] <= 0.88
    assert steps["interval_ratio"] <= 1.7
